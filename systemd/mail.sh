#!/bin/sh
# Installed by `counterd setup`: Slurm's MailProg. It gives the site's own the verdict as the text.
# After any fault, or 5 s, the mail goes out as it would have without it, and the journal says so.
program=@MAIL_PROGRAM@
seconds=4.8
folder=@PUBLISH_DIR@
case $SLURM_JOB_MAIL_TYPE in Ended | Failed) ;; *) exec "$program" "$@" ;; esac
[ -n "$folder" ] || exec "$program" "$@"
text=$(/usr/bin/timeout --signal=KILL $seconds @PYTHON@ -I \
    -m counterd.service.controller mail "$folder" $seconds "$2" </dev/null 2>/dev/null)
case $? in
0) printf '%s\n' "$text" | "$program" "$@"; exit ;;
3) why="not every node's summary was readable in $folder within $seconds s" ;;
137) why="the hook was stopped after $seconds s" ;;
*) why="the hook failed with status $?" ;;
esac
"$program" "$@"
status=$?
/usr/bin/timeout 1 /usr/bin/logger -t counterd -p warning \
    "job $SLURM_JOB_ID: no verdict in its mail: $why" </dev/null >/dev/null 2>&1
exit $status
