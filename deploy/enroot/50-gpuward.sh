#!/bin/sh
# An enroot hook: link it into /etc/enroot/hooks.d. It gives a Slurm job's container gpuward's NCCL plugin, and the
# TaskProlog that Slurm will run inside it. A hook that fails stops the container, so this one never does.
program=$(dirname "$(readlink -f "$0")")/../../../bin/gpuward-task-prolog
[ -x "$program" ] || program=gpuward-task-prolog # This file is a copy.
"$program" --enroot "$@"
exit 0
