// An incident's processes as a tree, each with its stack.

const DEEPEST_NESTING = 12;

/** Stacks, with the folders of the project and of Python's library left to a tooltip, so that line numbers are in view. */
function stacks(text, roots) {
  const shortened = (path) => {
    const root = roots.find((each) => path.startsWith(`${each}/`));
    const inLibrary = path.match(/.*\/(?:python\d[\d.]*t?|site-packages|dist-packages)\/(.+)/)?.[1];
    return inLibrary ? `…/${inLibrary}` : path.slice(root ? root.length + 1 : 0);
  };
  const parts = text.split(/(?<=\()(\/[^()\n]+)(?=:\d+\)$)/m);
  return element("pre", parts.map((part, index) => (index % 2 ? Object.assign(element("span", shortened(part)), { title: part }) : part)));
}

function processTree(processes, roots) {
  const children = Map.groupBy(processes, (process) => process.parent);
  const pids = new Set(processes.map((process) => process.pid));
  const waiting = new Set(processes);

  const branch = (process, depth) => {
    if (!waiting.delete(process)) return null;
    const below = depth < DEEPEST_NESTING ? (children.get(process.pid) ?? []).map((child) => branch(child, depth + 1)) : [];
    return element("li", processLines(process, roots), below.some(Boolean) && element("ul", below));
  };

  // After the true tops come any that are left: those nested too deep, or in a loop that a reused pid has made.
  const tops = processes.filter((process) => !pids.has(process.parent));
  return element("ul.tree", [...tops, ...processes].map((process) => branch(process, 0)));
}

function processLines({ pid, command, label, state, waits_on: waitsOn, cpu, cpu_wait: cpuWait, memory, stack }, roots) {
  const doing = joined(
    label,
    waitsOn && state === "sleeping" ? null : state,
    waitsOn && `waits on ${waitsOn}`,
    cpu >= 0.005 && `${showShare(cpu)} of a CPU`,
    cpuWait >= 0.005 && `${showShare(cpuWait)} waiting for a CPU`,
    memory && `${showSize(memory)} in memory`,
  );
  return [
    element("div", element("b", String(pid)), element("code", command)),
    element("div.quiet", doing),
    stack && stacks(stack, roots),
  ];
}
