// Draws each .flame from the data of flame_graph.py. Names are only ever set as textContent.
"use strict";
for (const figure of document.querySelectorAll(".flame")) {
  const ROW = 20, NARROWEST = 0.001, NARROWEST_WITH_TEXT = 0.025, MAJORITY = 0.6;
  const data = JSON.parse(figure.querySelector("script").textContent);
  const [area, detail, legend, search, matched, phase, ownOnly, reset] = [
    ".boxes", ".detail", ".legend", ".search", ".matched", ".phase", ".own-only", ".reset",
  ].map(selector => figure.querySelector(selector));
  const drawn = new WeakMap();
  let nodes, root, zoomed;

  const element = (tag, text = "") => Object.assign(document.createElement(tag), {textContent: text});
  const percent = share => share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
  const newNode = (caller, [name, place, isOwn]) => ({
    caller, name, place, isOwn, depth: caller ? caller.depth + 1 : 0,
    callees: new Map(), weight: 0, samples: 0, causes: data.causes.map(() => 0),
  });

  // The tree of the chosen phase. In `nodes`, a caller comes before what it calls.
  function build() {
    root = zoomed = newNode(null, ["all", "", false]);
    nodes = [root];
    const byNumber = [root];
    for (const [callerNumber, box] of data.nodes) {
      const caller = byNumber[callerNumber];
      const isHidden = ownOnly?.checked && callerNumber && !data.boxes[box][2];
      if (!isHidden && !caller.callees.has(box)) {
        caller.callees.set(box, newNode(caller, data.boxes[box]));
        nodes.push(caller.callees.get(box));
      }
      byNumber.push(isHidden ? caller : caller.callees.get(box));
    }
    for (const [number, itsPhase, cause, weight, samples] of data.weights) {
      if (phase?.value && Number(phase.value) !== itsPhase) continue;
      for (let node = byNumber[number]; node; node = node.caller) {
        node.weight += weight;
        node.samples += samples;
        node.causes[cause] += weight;
      }
    }
    // Time that is divided by its caller's samples, as the kernel's is, has none of its own.
    for (const node of nodes) node.samples ||= node.caller?.samples ?? 0;
    legend.replaceChildren(...causesOf(root).map(([name, colour]) => {
      const [item, dot] = [element("li", name), element("i")];
      dot.style.background = colour;
      item.prepend(dot);
      return item;
    }));
    draw();
  }

  function causesOf(node) {
    return data.causes
      .map(([name, colour], cause) => [name, colour, node.causes[cause] / node.weight])
      .filter(([name, , share]) => name && share > 0)
      .sort((one, other) => other[2] - one[2]);
  }

  function amount({weight, samples}) {
    if (samples < data.fewestSamples) return "too few samples for a share";
    return `${percent(weight / root.weight)}, ${Number(weight.toPrecision(3)).toLocaleString("en")} ${data.unit}`;
  }

  function describe(node) {
    if (!node.weight) return "Nothing was sampled here.";
    const causes = node.samples < data.fewestSamples ? [] : causesOf(node);
    const said = causes.map(([name, , share]) => causes.length > 1 ? `${name} ${percent(share)}` : name);
    return [node.name, node.place, amount(node), said.join(", ")].filter(Boolean).join(" · ");
  }

  function markMatches() {
    const wanted = search.value.trim().toLowerCase(), total = {weight: 0, samples: 0};
    for (const node of nodes) {
      const text = `${node.name} ${node.place}`.toLowerCase();
      node.matches = Boolean(wanted && node.caller && text.includes(wanted));
      node.isCounted = node.matches || node.caller?.isCounted;
      if (node.matches && node.weight && !node.caller.isCounted) {
        total.weight += node.weight;
        total.samples += node.samples;
      }
    }
    area.classList.toggle("searching", Boolean(wanted));
    matched.textContent = !wanted ? "" : total.weight ? `matches: ${amount(total)}` : "no match";
  }

  function box(node, left, width) {
    const line = node.isOwn ? node.place.split("/").pop() : "";
    const button = element("button", line && node.name === "<module>" ? line : `${node.name} ${line}`.trim());
    button.classList.toggle("narrow", width < NARROWEST_WITH_TEXT);
    const most = Math.max(...node.causes);
    const cause = most > MAJORITY * node.weight ? node.causes.indexOf(most) : data.mixed;
    button.classList.toggle("own", Boolean(node.isOwn));
    button.classList.toggle("match", node.matches);
    button.classList.toggle("caller", node.depth < zoomed.depth);
    button.style.setProperty("--cause", data.causes[cause][1]);
    Object.assign(button.style, {left: `${100 * left}%`, width: `${100 * width}%`, top: `${ROW * node.depth}px`});
    drawn.set(button, node);
    return button;
  }

  function draw() {
    markMatches();
    const boxes = [], waiting = zoomed.weight ? [[zoomed, 0]] : [];
    let rows = 1;
    for (let node = zoomed.caller; node; node = node.caller) boxes.unshift(box(node, 0, 1));
    for (let [node, left] of waiting) {
      boxes.push(box(node, left, node.weight / zoomed.weight));
      rows = node.depth + 1;
      for (const callee of [...node.callees.values()].sort((one, other) => other.weight - one.weight)) {
        if (callee.weight < NARROWEST * zoomed.weight) break;
        waiting.push([callee, left]);
        left += callee.weight / zoomed.weight;
      }
    }
    area.replaceChildren(...boxes);
    area.style.height = `${ROW * rows}px`;
    reset.disabled = zoomed === root;
    detail.textContent = describe(zoomed);
  }

  function zoom(node) {
    zoomed = node;
    draw();
    area.children[node.depth]?.focus({preventScroll: true});
  }

  const showDetail = event => { detail.textContent = describe(drawn.get(event.target) ?? zoomed); };
  area.addEventListener("mouseover", showDetail);
  area.addEventListener("mouseleave", showDetail);
  area.addEventListener("focusin", showDetail);
  area.addEventListener("click", event => drawn.has(event.target) && zoom(drawn.get(event.target)));
  area.addEventListener("keydown", event => event.key === "Escape" && zoom(root));
  reset.addEventListener("click", () => zoom(root));
  search.addEventListener("input", draw);
  phase?.addEventListener("change", build);
  ownOnly?.addEventListener("change", build);
  build();
}
