// Reads table panels with Prometheus's answers, and prints the tables that Grafana makes of them.
// The transformations, overrides, formats and links are @grafana/data's. That library lacks the
// Prometheus data source, the expansion of variables and the table itself, so they are imitated.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

// Unlike `import`, it looks in NODE_PATH.
const require = createRequire(import.meta.url);
const { JSDOM } = require("jsdom");

const { window } = new JSDOM("", { url: "http://localhost/" });
globalThis.window = window;
for (const name of Object.getOwnPropertyNames(window)) {
  if (!(name in globalThis)) globalThis[name] = window[name];
}

// The library requires this ES module, which Node before 20.19 can only import.
const d3 = require.resolve("d3-interpolate");
require.cache[d3] = { id: d3, loaded: true, exports: await import(pathToFileURL(d3)) };

const grafana = require("@grafana/data");
const { firstValueFrom } = require("rxjs");

grafana.standardTransformersRegistry.setInit(() => {
  const distinct = new Set(Object.values(grafana.standardTransformers));
  return [...distinct].map((each) => ({ id: each.id, name: each.name, transformation: each }));
});

const STANDARD = ["unit", "decimals", "noValue", "links", "mappings", "thresholds"];
const CUSTOM = ["hidden", "width", "cellOptions"];
const properties = new grafana.FieldConfigOptionsRegistry(() =>
  [
    ...STANDARD.map((path) => ({ id: path, path })),
    ...CUSTOM.map((path) => ({ id: `custom.${path}`, path, isCustom: true })),
  ].map((each) => ({
    ...each,
    name: each.id,
    process: grafana.identityOverrideProcessor,
    shouldApply: () => true,
  })),
);

/** One query's answer in the data source's table format. A series may lack any label. */
function frameOf({ refId, series }, queries) {
  const labels = new Set(series.flatMap(({ metric }) => Object.keys(metric).sort()));
  const field = (name, type, read) => ({ name, type, config: {}, values: series.map(read) });
  const fields = [
    field("Time", "time", ({ value }) => value[0] * 1000),
    ...[...labels].map((label) => field(label, "string", ({ metric }) => metric[label] ?? "")),
    field(queries > 1 ? `Value #${refId}` : "Value", "number", ({ value }) =>
      Number(value[1].replace("Inf", "Infinity")),
    ),
  ];
  return { refId, fields, length: series.length };
}

const FORMATS = {
  raw: (value) => value,
  uriencode: encodeURI,
  percentencode: encodeURIComponent,
  queryparam: (value, name) => `var-${name}=${encodeURIComponent(value)}`,
};

function valueOf(name, variables, { frame, rowIndex }) {
  const [, label] = name.match(/^__data\.fields\.(\w+)$/) ?? [];
  if (label) return grafana.getFieldDisplayValuesProxy({ frame, rowIndex })[label] ?? "";
  if (!(name in variables)) throw new Error(`a link has the unknown variable ${name}`);
  return variables[name];
}

function expander(variables) {
  return (text, scoped, usualFormat = "raw") =>
    text.replace(/\$\{([^:}]+)(?::(\w+))?\}/g, (_, name, format = usualFormat) => {
      if (name === "__url_time_range") return "from=now-6h&to=now";
      return FORMATS[format](String(valueOf(name, variables, scoped.__dataContext.value)), name);
    });
}

/** The rows' numbers as the table first shows them. An empty cell is the lowest. */
function rowOrder(frame, names, [{ displayName, desc }]) {
  const rows = [...Array(frame.length).keys()];
  const field = frame.fields[names.indexOf(displayName)];
  if (!field) throw new Error(`no column ${displayName} to sort by, among ${names}`);
  const values = rows.map((row) => field.values[row] ?? -Infinity);
  const fields = [{ ...field, values }, { name: "row", values: rows }];
  return grafana.sortDataFrame({ fields, length: rows.length }, 0, desc).fields[1].values;
}

function cellOf(field, row) {
  const shown = field.display(field.values[row]);
  const links = field.getLinks({ valueRowIndex: row });
  return {
    value: field.values[row] ?? null,
    text: grafana.formattedValueToString(shown),
    colour: field.config.custom.cellOptions ? shown.color : null,
    links: links.map((link) => link.href),
  };
}

async function tableOf({ panel, answers, variables }) {
  // Grafana would pass over a property that it does not know.
  for (const { id } of panel.fieldConfig.overrides.flatMap((each) => each.properties)) {
    properties.get(id);
  }
  const frames = answers.map((answer) => frameOf(answer, answers.length));
  const data = grafana.applyFieldOverrides({
    data: await firstValueFrom(grafana.transformDataFrame(panel.transformations, frames)),
    fieldConfig: panel.fieldConfig,
    fieldConfigRegistry: properties,
    replaceVariables: expander(variables),
    theme: grafana.createTheme(),
    timeZone: "utc",
  });
  if (data.length > 1) throw new Error(`${panel.title} is ${data.length} tables`);
  const [frame] = data;
  if (!frame?.length) return { columns: [], rows: [] };
  const names = frame.fields.map((field) => grafana.getFieldDisplayName(field, frame, data));
  const isShown = (_, place) => !frame.fields[place].config.custom.hidden;
  return {
    columns: names.filter(isShown),
    rows: rowOrder(frame, names, panel.options.sortBy).map((row) =>
      frame.fields.filter(isShown).map((field) => cellOf(field, row)),
    ),
  };
}

const tables = await Promise.all(JSON.parse(readFileSync(0, "utf8")).map(tableOf));
process.stdout.write(JSON.stringify(tables));
window.close();
