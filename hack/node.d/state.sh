# Where the local node keeps its state, and how to tell that it runs. Source it after lib.sh.
# shellcheck shell=bash disable=SC2034 # the variables are for the scripts that source this

[[ $(uname) == Linux ]] || die "the local node needs Linux"

STATE=$(realpath -m "${CORDWOOD_NODE:-${XDG_STATE_HOME:-$HOME/.local/state}/cordwood/node}")
export CORDWOOD_NODE=$STATE KUBECONFIG=$STATE/kubeconfig

# $STATE/init links to /proc/PID of the node's first process. Only the node has its state mounted at
# /run/node, so a process that inherited the id is never mistaken for it.
node_running() { [[ $STATE/init/root/run/node -ef $STATE ]]; }

require_node() {
  ((EUID == 0)) || die "the local node needs root"
  node_running || die "the local node is not running; start it with 'make up'"
}
