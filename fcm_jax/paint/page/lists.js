// The lists of classes and of pictures. Names only ever become text nodes.

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function button(className, title, onClick, ...children) {
  return Object.assign(element("button", className, ...children), { title, onclick: onClick });
}

/** Swaps a class's row for a field. Enter renames it; Escape or a click elsewhere does not. */
function editName(row, name, onRename) {
  const field = Object.assign(element("input", ""), { value: name, ariaLabel: "New name" });
  const before = [...row.children];
  field.onblur = () => row.replaceChildren(...before);
  field.onkeydown = ({ key }) => {
    if (key === "Enter" && field.value.trim()) onRename(field.value.trim());
    if (key === "Enter" || key === "Escape") field.blur();
  };
  row.replaceChildren(field);
  field.focus();
  field.select();
}

/** A row of a list of classes. One without `onRename` cannot be changed. */
export function classRow({ name, colour, share, key, isChosen, title, onClick, onRename, onRemove }) {
  const swatch = element("span", "swatch");
  swatch.style.background = colour;
  const parts = [
    ...(key === undefined ? [] : [element("kbd", "", key)]),
    swatch,
    element("span", "name", name),
    element("span", "share", share === undefined ? "" : `${Math.round(100 * share)}%`),
  ];
  const row = element("li", isChosen ? "chosen" : "", button("class", title ?? name, onClick, ...parts));
  if (onRename) {
    row.append(
      button("edit", `Rename ${name}`, () => editName(row, name, onRename), "\u270e"),
      button("edit", `Remove ${name}`, onRemove, "\u00d7"),
    );
  }
  return row;
}

export class PictureList {
  #buttons;

  constructor(list, names, onOpen) {
    this.#buttons = names.map((name, index) => {
      const parts = [element("div", "thumbnail"), element("span", "name", name)];
      return button("", name, () => onOpen(index), ...parts);
    });
    for (const one of this.#buttons) list.append(element("li", "", one));
  }

  setOpen(open) {
    this.#buttons.forEach((one, index) => (one.ariaCurrent = index === open));
    this.#buttons[open].scrollIntoView({ block: "nearest" });
  }

  update({ ready, painted, problems }) {
    const hasStrokes = new Set(painted);
    this.#buttons.forEach((one, index) => {
      one.classList.toggle("painted", hasStrokes.has(index));
      one.classList.toggle("fault", index in problems);
      if (index in problems) one.title = problems[index];
    });
    for (const index of ready) {
      const frame = this.#buttons[index].firstChild;
      if (frame.firstChild) continue;
      const source = { loading: "lazy", alt: "", src: `pictures/${index}/thumbnail` };
      frame.append(Object.assign(new Image(), source));
    }
  }
}
