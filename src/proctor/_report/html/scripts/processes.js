// An incident's processes as a tree, each with its stack.

const DEEPEST_NESTING = 12;

function processTree(processes) {
  const children = Map.groupBy(processes, (process) => process.parent);
  const pids = new Set(processes.map((process) => process.pid));
  const waiting = new Set(processes);

  const branch = (process, depth) => {
    if (!waiting.delete(process)) return null;
    const below = depth < DEEPEST_NESTING ? (children.get(process.pid) ?? []).map((child) => branch(child, depth + 1)) : [];
    return element("li", processLines(process), below.some(Boolean) && element("ul", below));
  };

  // After the true roots come any that are left: those nested too deep, or in a loop that a reused pid has made.
  const roots = processes.filter((process) => !pids.has(process.parent));
  return element("ul.tree", [...roots, ...processes].map((process) => branch(process, 0)));
}

function processLines({ pid, command, label, state, waits_on: waitsOn, cpu, cpu_wait: cpuWait, stack }) {
  const doing = joined(
    label,
    state,
    waitsOn && `waits on ${waitsOn}`,
    cpu >= 0.005 && `${showShare(cpu)} of a CPU`,
    cpuWait >= 0.005 && `${showShare(cpuWait)} waiting for a CPU`,
  );
  return [
    element("div", element("b", String(pid)), element("code", command)),
    element("div.quiet", doing),
    stack && element("pre", stack),
  ];
}
