// The ranking holds every episode, and draws one page of them. Dataset text only ever goes into textContent.
const PAGE = 50;
const byId = (id) => document.getElementById(id);
const columns = JSON.parse(byId("columns").textContent);
const everything = columns[0].values.map((_, row) => row);
const texts = columns.filter((column) => !column.numeric);
const episodes = columns.find((column) => column.numeric).values;
let sorted = columns.find((column) => column.sorted);
let descending = true;
let rows = [];
let first = 0;

function arrange() {
  const wanted = byId("filter").value.trim().toLowerCase();
  const matches = (row) =>
    /^\d+$/.test(wanted)
      ? episodes[row] === Number(wanted)
      : texts.some((column) => column.values[row]?.toLowerCase().includes(wanted));
  const values = sorted.values;
  const sign = descending ? -1 : 1;
  rows = (wanted ? everything.filter(matches) : [...everything]).sort((a, b) => {
    if (values[a] === null || values[b] === null) return (values[a] === null) - (values[b] === null);
    return sign * ((values[a] > values[b]) - (values[a] < values[b]));
  });
  show(0);
}

function cell(tag, column) {
  const element = document.createElement(tag);
  element.className = column.numeric ? "number" : column.wide ? "wide" : "";
  return element;
}

function show(start) {
  first = start;
  const body = byId("ranking").tBodies[0];
  body.replaceChildren();
  for (const row of rows.slice(first, first + PAGE)) {
    const line = body.insertRow();
    for (const column of columns) line.appendChild(cell("td", column)).textContent = column.values[row] ?? "";
  }
  for (const column of columns) {
    column.header.ariaSort = column !== sorted ? null : descending ? "descending" : "ascending";
  }
  const last = Math.min(first + PAGE, rows.length);
  byId("shown").textContent = `${Math.min(first + 1, last)} to ${last} of ${rows.length.toLocaleString("en")}`;
  byId("previous").disabled = first === 0;
  byId("next").disabled = last === rows.length;
}

for (const column of columns) {
  column.header = byId("ranking").tHead.rows[0].appendChild(cell("th", column));
  const button = column.header.appendChild(document.createElement("button"));
  button.textContent = column.title;
  button.onclick = () => {
    descending = column === sorted ? !descending : Boolean(column.numeric);
    sorted = column;
    arrange();
  };
}
byId("filter").oninput = arrange;
byId("previous").onclick = () => show(first - PAGE);
byId("next").onclick = () => show(first + PAGE);
arrange();
