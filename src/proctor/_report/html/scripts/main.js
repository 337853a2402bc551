// Ties the page together. The address is its one piece of state: controls change it, and the views follow.

class Page {
  #address = null;
  #typing = false; // the latest entry in the history was made by typing a search
  #test = null; // the one that is open, or whose incident is

  constructor(run) {
    this.run = run;
    byId("explorer").hidden = false;
    this.timeline = new Timeline(run, (selection) => this.#select(selection));
    this.list = new TestList(run);
    this.details = new Details(run, {
      close: () => this.#select({}),
      step: (by) => this.#step(by),
      zoomTo: (stretch, toTop) => this.timeline.zoomTo(stretch, toTop),
      undim: (bars) => this.timeline.undim(bars),
    });

    byId("search").addEventListener("input", ({ target }) => this.#search(target.value));
    for (const filter of byId("filters").children) filter.onclick = () => this.#toggle(filter.value);
    addEventListener("hashchange", () => this.#follow());
    addEventListener("click", (event) => this.#onClick(event));
    addEventListener("keydown", (event) => this.#onKey(event));
    this.#follow();
    this.timeline.draw();
  }

  /** Shows what the address names. A test far down the list is scrolled to, once the pane has taken its room. */
  async #follow() {
    (await this.#show(parseAddress(location.hash)))?.scrollIntoView({ block: "nearest" });
  }

  get #shown() {
    return this.#address.show?.split(",").filter(Boolean) ?? [];
  }

  #go(address, how = "pushState") {
    const fragment = formatAddress(address);
    this.#show(parseAddress(fragment));
    history[how](null, "", fragment);
  }

  /** Back undoes a whole search, not one letter of it. */
  #search(q) {
    this.#go({ ...this.#address, q }, this.#typing ? "replaceState" : "pushState");
    this.#typing = true;
  }

  #select(selection) {
    this.#go({ q: this.#address.q, show: this.#address.show, ...selection });
  }

  #toggle(mark) {
    const shown = new Set(this.#shown);
    if (!shown.delete(mark)) shown.add(mark);
    this.#go({ ...this.#address, show: [...shown].join(",") });
  }

  /** Opens the next or the previous test, in the list's order. */
  #step(by) {
    const { tests } = this.list;
    const test = tests[this.#test ? tests.indexOf(this.#test) + by : 0];
    if (test) this.#select(addressOfTest(this.run, test));
  }

  #show(address) {
    const before = this.#address;
    const changed = (...keys) => !before || keys.some((key) => before[key] !== address[key]);
    this.#address = address;
    this.#typing = false;
    if (changed("q", "show")) this.#showFilter();
    return changed(...SELECTION_KEYS) ? this.#showSelection() : null;
  }

  #showFilter() {
    const query = this.#address.q ?? "";
    if (byId("search").value !== query) byId("search").value = query;
    for (const filter of byId("filters").children) filter.ariaPressed = String(this.#shown.includes(filter.value));
    this.list.show(this.run.filter(query, this.#shown));
    this.timeline.redraw();
  }

  /** Resolves to the row that the list jumped to, if any. */
  async #showSelection() {
    const { run } = this;
    const address = this.#address;
    const test = testAt(run, address);
    const incident = test ? null : run.incidents[address.incident - 1];
    this.#test = test ?? run.tests[incident?.test];

    let opening;
    if (test) opening = this.details.showTest(test);
    else if (incident) opening = this.details.showIncident(incident);
    else if (address.test || address.incident) this.details.showMissing(address.test ?? `Incident ${address.incident}`);
    else this.details.close();

    const incidents = incident ? [incident] : (test?.incidents ?? []);
    this.timeline.outline([...(test?.bars ?? []), ...incidents.map((each) => each.bar).filter(Boolean)]);
    const jumpedTo = this.list.highlight(this.#test);
    for (const row of document.querySelectorAll("a.incident")) {
      row.ariaCurrent = incidents.some((each) => row.hash === formatAddress(addressOfIncident(each))) ? "true" : null;
    }
    await opening;
    return jumpedTo;
  }

  /** A link changes the part of the address that it names, so that opening a test keeps the search. */
  #onClick(event) {
    const anchor = event.target.closest("a[href^='#']");
    if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const target = parseAddress(anchor.hash);
    if (target.test || target.incident) return this.#select(target);
    this.#go({ ...this.#address, ...target });
    (byId(anchor.hash.slice(1)) ?? byId("tests")).scrollIntoView({ block: "nearest" });
  }

  #onKey(event) {
    const typing = event.target === byId("search");
    const keys = typing
      ? { Enter: () => this.list.tests.length && this.#select(addressOfTest(this.run, this.list.tests[0])) }
      : {
          "/": () => byId("search").select(),
          n: () => this.#step(1),
          p: () => this.#step(-1),
          Escape: () => (this.#address.test || this.#address.incident) && this.#select({}),
        };
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  }
}

try {
  new Page(await Run.load());
} catch (error) {
  byId("explorer").hidden = true;
  byId("load-error").textContent = `The timeline and the tests cannot be shown: the file is damaged, or this browser is too old (${error.message}).`;
  byId("load-error").hidden = false;
}
