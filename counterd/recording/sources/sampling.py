"""Timer samples: where the job is, and what its code waits on."""

from counterd.collectors import processes
from counterd.recording.loop import Source
from counterd.recording.pacing import PacedSampleSource
from counterd.recording.samples import SampleSource, why_no_samples
from counterd.recording.subjects import CgroupSubject, Subject

AFTER = ("accounting",)  # which tells what being watched costs the job


def open_source(job: Subject) -> Source | None:
    writer, hertz = job.recording.writer, job.options.sample_hz
    if isinstance(job, CgroupSubject):  # idle, until the daemon gives this job a burst
        from counterd.store.queries.stacks import last_number

        if job.recording.position[0] > 0:  # it is resumed
            job.recording.last_number = last_number(writer.job())
        return SampleSource(job.recording.next_number)
    if hertz == 0:
        writer.note("sampling", "unsupported", "timer samples: they were switched off")
        return None
    source = PacedSampleSource(job.tree, job.recording)
    try:
        source.start(job.threads, hertz, on_exec=job.is_held)
    except OSError as error:
        state, text = why_no_samples(error)
        if state == "denied" and not job.is_held and not processes.traffic(job.threads[0]):
            text = "hot functions: attach as the process's owner or as root to sample it"
        writer.note(source.name, state, text)
        return None
    return source
