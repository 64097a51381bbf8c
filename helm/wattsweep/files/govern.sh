# This container never ends by itself: if it did, the server's pod would lose its traffic.
trap 'kill "${child:-}" 2>/dev/null || true; wait; exit' TERM
# It sees all the node's GPUs. The kubelet tells which are the pod's, and that no other pod has them.
own_gpus='
import os, sys, wattsweep
rows = wattsweep.top(by="pod", owners="kubelet", interval=0.1).rows
own = [row for row in rows if row.name == os.environ["POD"]]
if not own or own[0].gpus != len(own[0].gpu_uuids):
    sys.exit("The kubelet gives this pod no GPU, or one that other pods use. Request whole GPUs.")
print(*own[0].gpu_uuids, sep=",")
'
while true; do
    if gpus=$(python -c "$own_gpus"); then
        wattsweep govern --gpus "$gpus" "$@" &
        child=$!
        wait "$child" || wattsweep restore || true
    fi
    echo "The server is not governed. Trying again in a minute."
    sleep 60 &
    child=$!
    wait "$child"
done
