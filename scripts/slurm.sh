#!/usr/bin/env bash
# A one-node SLURM for testing, on loopback only. Needs slurmctld, slurmd and munge.
#   eval "$(scripts/slurm.sh start)"    # sets SLURM_CONF, in a new temp folder
#   scripts/slurm.sh stop               # stops the one that SLURM_CONF names
set -euo pipefail
PATH=$PATH:/usr/sbin
MARK=.rlexp-slurm

fail() { echo "$0: $*" >&2; exit 1; }

free_ports() {
    python3 -c '
import socket
held = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(server.getsockname()[1] for server in held))'
}

start() {
    local host user state controller_port node_port
    host=$(hostname -s) user=$(id -un)
    # SLURM binds either to every address, or to that of the host's name.
    [[ $(getent ahostsv4 "$(hostname)") == 127.* ]] || fail "$host must resolve to 127.x.x.x."
    read -r controller_port node_port < <(free_ports)
    state=$(mktemp -d "${TMPDIR:-/tmp}/rlexp-slurm.XXXXXX")
    chmod 755 "$state"  # munge insists that its socket can be reached
    touch "$state/$MARK"
    export SLURM_CONF=$state/slurm.conf
    cat > "$SLURM_CONF" <<CONF
ClusterName=rlexp
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$user
SlurmdUser=$user
AuthType=auth/munge
AuthInfo=socket=$state/munge.socket,cred_expire=10
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
    trap stop EXIT
    mkdir "$state/controller" "$state/node"
    mungekey --create --keyfile "$state/munge.key"
    {
        munged --key-file "$state/munge.key" --socket "$state/munge.socket" \
            --pid-file "$state/munged.pid" --log-file "$state/munged.log" \
            --seed-file "$state/munged.seed"
        slurmctld
        slurmd
    } >&2
    for _ in {1..60}; do
        if [[ $(sinfo --noheader --format %T) == idle ]]; then
            trap - EXIT
            printf 'export SLURM_CONF=%q\n' "$SLURM_CONF"
            return
        fi
        sleep 0.5
    done
    tail "$state"/*.log >&2
    fail "The node didn't come up."
}

stop() {
    local state pid
    state=$(dirname "${SLURM_CONF:-.}")
    [[ -e $state/$MARK ]] || fail "SLURM_CONF doesn't name a SLURM that this script started."
    scancel --partition main || true
    for _ in {1..80}; do [[ $(squeue --noheader) ]] || break; sleep 0.5; done
    for daemon in slurmd slurmctld munged; do
        pid=$(cat "$state/$daemon.pid" 2> /dev/null) && kill "$pid" || continue
        for _ in {1..50}; do [[ -e /proc/$pid/exe ]] || break; sleep 0.2; done
    done
    rm -r "$state"
}

case ${1:-} in
    start | stop) "$1" ;;
    *) fail "Usage: $0 start|stop" ;;
esac
