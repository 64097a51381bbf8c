# A container gets its driver as it starts. Without one it ends with the reason, and is restarted.
rm -f /tmp/ready
wattsweep restore --check-driver
trap exit TERM
while true; do
    # `restore` leaves alone the GPUs that a live run holds. Most rounds need not start it at all.
    set -- /var/lib/wattsweep/*.journal
    if [ ! -e "$1" ] || wattsweep restore; then
        touch /tmp/ready
    else
        rm -f /tmp/ready
        wattsweep restore --check-driver
    fi
    sleep "$PERIOD_S" &
    wait
done
