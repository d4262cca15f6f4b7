#!/bin/sh
# Installed by `counterd setup`: Slurm's EpilogSlurmctld. It puts the verdict's line in the job's
# AdminComment, if that is empty. It waits in the background, so that the job's nodes are freed.
seconds=60
folder=@PUBLISH_DIR@
export PATH=@SLURM_PATH@
[ -n "$folder" ] && setsid sh -c '"$@" &' - timeout --signal=KILL $seconds @PYTHON@ -I \
    -m counterd.service.controller comment "$folder" $seconds </dev/null >/dev/null 2>&1
exit 0
