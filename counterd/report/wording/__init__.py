"""The sentences for the records of a judgement, one file a subject."""
