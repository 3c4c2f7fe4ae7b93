// How pictures or recordings become a model's input, where its folder does not say.

import { h } from "../dom.js";
import { button } from "../ui/buttons.js";
import { field, select } from "../ui/fields.js";

const RESIZING = [
  ["crop", "Crop the middle"],
  ["stretch", "Stretch"],
  ["letterbox", "Fit, with borders"],
];
const COLOURS = [
  ["", "As the model's shape says"],
  ["rgb", "Red, green, blue"],
  ["bgr", "Blue, green, red"],
  ["gray", "Grey"],
];
const SCALES = [
  ["", "As the mean and deviation imply"],
  [String(1 / 255), "From 0 to 1"],
  ["1", "From 0 to 255"],
];

export const isPreparation = (rule) => Boolean(rule?.image || rule?.audio);

/** Edits one of a recipe's `inputs`. Fields that have no control here stay as they are. */
export function preparationFields(rule, onRemove) {
  const [title, kind, build] = rule.image
    ? ["How to prepare the pictures", "image", pictureFields]
    : ["How to prepare the recordings", "audio", soundFields];
  const { fields, read } = build(rule[kind]);
  const element = h(
    "fieldset.budget",
    h("legend", title),
    h(
      "p.hint",
      "The model does not say, so set what it was trained with. It is for the input ",
      h("code", rule.name),
      ". ",
      button("Remove", onRemove, { style: "small", name: "Remove this preparation" }),
    ),
    h("div.fields", fields),
  );
  return { element, read: () => ({ ...rule, [kind]: { ...rule[kind], ...read() } }) };
}

const whole = (value) => h("input", { type: "number", min: 1, value, placeholder: "The model's" });

/** One number or one for each channel, with a point in each and commas or spaces between. */
function numbersField(label, values, hint) {
  const number = "-?(\\d+\\.?\\d*|\\.\\d+)";
  const pattern = `\\s*${number}((\\s*,\\s*|\\s+)${number}(\\s*,\\s*|\\s+)${number})?\\s*`;
  const title = "One number or three, such as 0.5 or 0.485, 0.456, 0.406";
  const input = h("input", { value: [values ?? []].flat().join(", "), pattern, title });
  const read = () =>
    input.value.trim()
      ? input.value
          .trim()
          .split(/[\s,]+/)
          .map(Number)
      : undefined;
  return { element: field(label, input, hint), read };
}

function pictureFields(image) {
  const sides = [image.size ?? []].flat();
  const [height, width] = [whole(sides[0]), whole(sides.at(-1))];
  const resize = select(RESIZING, image.resize ?? "stretch");
  const color = select(COLOURS, image.color?.toLowerCase().replace("grey", "gray"));
  const given = String(image.scale ?? "");
  const own = SCALES.some(([value]) => value === given) ? [] : [[given, `Times ${given}`]];
  const scale = select([...SCALES, ...own], given);
  const mean = numbersField("Mean", image.mean, "It is subtracted from each channel.");
  const std = numbersField("Deviation", image.std, "Each channel is then divided by it.");
  const size = () => [height.value || width.value, width.value || height.value].map(Number);
  return {
    fields: [
      field("Height", height),
      field("Width", width),
      field("Resizing", resize),
      field("Colours", color),
      field("Pixel values", scale),
      mean.element,
      std.element,
    ],
    read: () => ({
      size: size()[0] ? size() : undefined,
      resize: resize.value,
      color: color.value || undefined,
      scale: Number(scale.value) || undefined,
      mean: mean.read(),
      std: std.read(),
    }),
  };
}

function soundFields(audio) {
  const [rate, chunk] = [whole(audio.sample_rate), whole(audio.chunk)];
  return {
    fields: [
      field("Sample rate", rate, "The values that the model takes for each second"),
      field("Step", chunk, "For a streaming model, the new values in each step"),
    ],
    read: () => ({
      sample_rate: rate.valueAsNumber || undefined,
      chunk: chunk.valueAsNumber || undefined,
    }),
  };
}
