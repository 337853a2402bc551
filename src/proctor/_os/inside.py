"""What an agent does to its own process."""

from .linux import inside as _system

on_interrupt = _system.on_interrupt
dump_stacks_on_request = _system.dump_stacks_on_request
allow_tracing_by = _system.allow_tracing_by
anonymous_file = _system.anonymous_file
out_of_the_way = _system.out_of_the_way
own_memory = _system.own_memory
own_cpu_times = _system.own_cpu_times
obstacle_to_fork = _system.obstacle_to_fork
fork_under_keeper = _system.fork_under_keeper
stdout_is_closed = _system.stdout_is_closed
