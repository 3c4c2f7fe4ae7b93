const PAGE = 10;
const STEPS = {
  ArrowLeft: -1,
  ArrowUp: -1,
  ArrowRight: 1,
  ArrowDown: 1,
  PageUp: -PAGE,
  PageDown: PAGE,
  Home: -Infinity,
  End: Infinity,
};

/** Calls `choose` with the item that an arrow, page, Home or End key leads to from `current`. */
export function step(event, items, current, choose) {
  const steps = STEPS[event.key];
  if (!steps || !items.length || event.altKey || event.metaKey) return;
  event.preventDefault();
  choose(items[Math.min(Math.max(items.indexOf(current) + steps, 0), items.length - 1)]);
}
