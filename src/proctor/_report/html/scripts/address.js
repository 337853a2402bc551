// The URL's fragment, which holds what is open and what is searched for: #test=ID&step=S&round=2&q=WORDS&show=failed

const SELECTION_KEYS = ["test", "step", "round", "nth", "incident"];
const ADDRESS_KEYS = [...SELECTION_KEYS, "q", "show"];

function decodePart(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // typed by hand, with a % that escapes nothing
  }
}

/** Not URLSearchParams, which would take the + in a test's id for a space. A fragment without keys is a test's id. */
function parseAddress(fragment) {
  const text = fragment.replace(/^#/, "");
  const pairs = text.split("&").map((part) => part.match(/^(\w+)=(.*)$/s)?.slice(1) ?? []);
  const known = pairs.filter(([key]) => ADDRESS_KEYS.includes(key));
  if (!known.length) return text && !byId(text) ? { test: decodePart(text) } : {};
  return Object.fromEntries(known.map(([key, value]) => [key, decodePart(value)]));
}

function formatAddress(address) {
  const encode = (value) => encodeURIComponent(value).replace(/%(3A|2F|5B|5D|2C)/g, decodeURIComponent);
  const given = ADDRESS_KEYS.filter((key) => address[key]);
  return `#${given.map((key) => `${key}=${encode(address[key])}`).join("&")}`;
}

/** The shortest address that names this entry and no other. */
function addressOfTest(run, test) {
  const namesakes = run.named(test.id);
  if (namesakes.length === 1) return { test: test.id };
  const twins = namesakes.filter((other) => other.step === test.step && other.round === test.round);
  const nth = twins.length > 1 && twins.indexOf(test) + 1;
  return { test: test.id, step: test.step, round: run.repeated && test.round, nth };
}

const addressOfIncident = (incident) => ({ incident: incident.index + 1 });

function addressOfBar(run, bar) {
  if (bar.incident !== undefined) return addressOfIncident(run.incidents[bar.incident]);
  return bar.test === undefined ? null : addressOfTest(run, run.tests[bar.test]);
}

/** Where an address fits several entries, it means the worst. */
function testAt(run, { test: id, step, round, nth }) {
  const fitting = run.named(id).filter((test) => (!step || test.step === step) && (!round || test.round === +round));
  if (nth) return fitting[nth - 1];
  return fitting.reduce((worst, test) => (test.rank < worst.rank ? test : worst), fitting[0]);
}
