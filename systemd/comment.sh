#!/bin/sh
# Installed by `counterd setup`: Slurm's EpilogSlurmctld. It puts the verdict's line in the job's
# AdminComment, if that is empty. It waits in the background, so that the job's nodes are freed.
seconds=60
folder=@PUBLISH_DIR@
export PATH=@SLURM_PATH@
miss='logger -t counterd -p warning "job $SLURM_JOB_ID: no verdict in its comment: the hook ended with $?"'
[ -n "$folder" ] && setsid sh -c "{ \"\$@\" || $miss; } &" - \
    timeout --signal=KILL $seconds @PYTHON@ -I \
    -m counterd.service.controller comment "$folder" $seconds </dev/null >/dev/null 2>&1
exit 0
