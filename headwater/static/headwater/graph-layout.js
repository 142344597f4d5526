// Which boxes and arrows a lineage graph has while some of its assets are folded, and where they go.
"use strict";

const LineageLayout = (() => {
  const SIZE = { width: 176, height: 68 };
  const FOLD_SIZE = { width: 168, height: 54 };
  // A longer name takes a second line.
  const ONE_LINE = 16;
  const WEIGHTS = { path: 12, affected: 2, possible: 2, plain: 1 };

  // Each hidden asset is counted in one fold: that of the nearest shown asset on its way to the cause's path.
  function fold(data, shown) {
    const nodes = new Map(data.nodes.map((node) => [node.key, node]));
    const anchorOf = (key) => (shown.has(key) ? key : anchorOf(nodes.get(key).via));
    const folds = new Map();
    // Readers fan out, and a fold behind each would cost a column. They share the one where they leave the path.
    const sourceOf = (key) => (nodes.get(key).side === "upstream" ? key : sourceOf(anchorOf(nodes.get(key).via)));
    function count(nearest, side, role, amount) {
      const anchor = sourceOf(nearest);
      const key = `${anchor}-${side}`;
      if (!folds.has(key)) folds.set(key, { key, anchor, side, total: 0, roles: {}, members: [] });
      const one = folds.get(key);
      one.total += amount;
      one.roles[role] = (one.roles[role] ?? 0) + amount;
      return one;
    }
    const links = data.links
      .filter(([from, to]) => shown.has(from) && shown.has(to))
      .map(([from, to, kind, skipped]) => ({ from, to, kind, skipped }));
    function join(outer, inner, side, more) {
      const [from, to] = side === "upstream" ? [outer, inner] : [inner, outer];
      if (!links.some((link) => link.from === from && link.to === to)) links.push({ from, to, ...more });
    }
    for (const node of data.nodes) {
      const anchor = anchorOf(node.key);
      for (const [side, role, amount] of node.beyond) count(anchor, side, role, amount);
      if (anchor !== node.key) count(anchor, node.side, node.role, 1).members.push(node.key);
      else if (node.via) {
        const inner = nodes.get(anchorOf(node.via));
        const kind = node.side === "downstream" && node.role in WEIGHTS ? node.role : "plain";
        join(node.key, inner.key, node.side, { kind, skipped: node.depth - inner.depth - 1 });
      }
    }
    for (const one of folds.values()) join(one.key, one.anchor, one.side, { kind: "plain", folded: true });
    return { nodes: data.nodes.filter((node) => shown.has(node.key)), folds: [...folds.values()], links };
  }

  function curve(points) {
    const steps = points.slice(1).map((to, index) => {
      const from = points[index];
      const middle = (from.x + to.x) / 2;
      return `C${middle},${from.y} ${middle},${to.y} ${to.x},${to.y}`;
    });
    return `M${points[0].x},${points[0].y} ${steps.join(" ")}`;
  }

  function arrange(data, shown) {
    const { nodes, folds, links } = fold(data, shown);
    const graph = new dagre.graphlib.Graph().setGraph({ rankdir: "LR", nodesep: 14, edgesep: 8, ranksep: 36 });
    for (const node of nodes) graph.setNode(node.key, { ...SIZE, height: SIZE.height + 16 * (node.name.length > ONE_LINE) });
    for (const one of folds) graph.setNode(one.key, { ...FOLD_SIZE });
    for (const link of links) {
      const label = link.skipped ? { width: 52, height: 16, labelpos: "c" } : {};
      graph.setEdge(link.from, link.to, { weight: WEIGHTS[link.kind], ...label });
    }
    dagre.layout(graph);
    for (const link of links) {
      const [from, to, edge] = [graph.node(link.from), graph.node(link.to), graph.edge(link.from, link.to)];
      const way = Math.sign(to.x - from.x) || 1;
      const start = { x: from.x + (way * from.width) / 2, y: from.y };
      const end = { x: to.x - way * (to.width / 2 + 7), y: to.y };
      // Dagre gives a point in each gap and in each column between. A line runs level through a column.
      const columns = edge.points.slice(1, -1).filter((_, index) => index % 2);
      const through = columns.flatMap(({ x, y }) => [-way, way].map((side) => ({ x: x + (side * SIZE.width) / 2, y })));
      const points = [start, ...through, end];
      link.line = curve(points);
      link.head = `M${end.x},${end.y - 4} l${way * 7},4 l${-way * 7},4 z`;
      link.label = { x: (start.x + points[1].x) / 2, y: (start.y + points[1].y) / 2 };
    }
    const { width, height } = graph.graph();
    return { nodes, folds, links, width, height, box: (key) => graph.node(key) };
  }

  return { arrange };
})();
