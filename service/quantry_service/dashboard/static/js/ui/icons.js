import { svg } from "../dom.js";

const CIRCLE = "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0";

// Strokes on a grid of 24.
const PATHS = {
  alert: "M12 4 2.5 20h19zM12 10v4.5M12 17.3v.2",
  bars: "M5 20v-6M10 20V5M15 20V9M20 20v-4",
  box: "M12 3 4 7.5v9l8 4.5 8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  check: "m5 12.5 4.5 4.5L19 7.5",
  chevron: "m7 10 5 5 5-5",
  chip: "M6 6h12v12H6zM10 10h4v4h-4zM9.5 3v3M14.5 3v3M9.5 18v3M14.5 18v3M3 9.5h3M3 14.5h3M18 9.5h3M18 14.5h3",
  clock: `${CIRCLE}M12 7.5V12l3 2`,
  code: "m8 7-5 5 5 5M16 7l5 5-5 5",
  columns: "M4 5h16v14H4zM12 5v14",
  contrast: `${CIRCLE}M12 3v18M12 8h7.5M12 12h9M12 16h7.5`,
  cross: "m6.5 6.5 11 11M17.5 6.5l-11 11",
  database: "M4 6c0-4 16-4 16 0v12c0 4-16 4-16 0zM4 6c0 4 16 4 16 0M4 12c0 4 16 4 16 0",
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
  info: `${CIRCLE}M12 11v5.5M12 7.7v.2`,
  key: "M12 16a4 4 0 1 1-8 0 4 4 0 0 1 8 0M11 13l9-9M16.5 7.5l3 3",
  list: "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1",
  plus: "M12 5v14M5 12h14",
  question: "M8.5 9a3.5 3.5 0 1 1 5.2 3c-1.1.7-1.7 1.4-1.7 2.6M12 18.5v.2",
  repeat: "M20 12a8 8 0 1 1-2.5-5.8L20 8.5M20 4v4.5h-4.5",
  search: "M17 10.5a6.5 6.5 0 1 1-13 0 6.5 6.5 0 0 1 13 0M15.5 15.5 20 20",
  spinner: "M20 12a8 8 0 1 1-8-8",
  stop: `${CIRCLE}M5.7 5.7l12.6 12.6`,
  trash: "M4 7h16M9.5 7V4h5v3M6 7l1 13h10l1-13",
  upload: "M12 16V5M7.5 9 12 4.5 16.5 9M5 20h14",
};

export const icon = (name) =>
  svg(
    `svg.icon.icon-${name}`,
    { viewBox: "0 0 24 24", "aria-hidden": "true" },
    svg("path", { d: PATHS[name] }),
  );
