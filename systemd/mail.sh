#!/bin/sh
# Installed by `counterd setup`: Slurm's MailProg. It gives the site's own the verdict as the text.
# After any fault, or 5 s, the mail goes out as it would have without it.
program=@MAIL_PROGRAM@
seconds=4.8
folder=@PUBLISH_DIR@
[ -n "$folder" ] && text=$(/usr/bin/timeout --signal=KILL $seconds @PYTHON@ -I \
    -m counterd.service.controller mail "$folder" $seconds "$2" </dev/null 2>/dev/null) || text=
[ -n "$text" ] || exec "$program" "$@"
printf '%s\n' "$text" | "$program" "$@"
