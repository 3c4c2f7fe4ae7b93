// The samples that changed most: the float model's answer beside the quantized model's.

import { h } from "../dom.js";
import { card } from "../ui/blocks.js";
import { picture, sound } from "../ui/media.js";

export const examplesCard = (examples) =>
  card(
    { title: "What changed most", about: "Of the samples that the model never saw." },
    h("ul.examples", examples.map(example)),
  );

function example(one) {
  const [before, after] = marked(one.float_answer, one.answer);
  const side = (title, words, boxes, speech) =>
    h(
      "div",
      h("div.sub", title),
      boxes && picture(one.picture, `${title}: its boxes on ${one.sample}`, boxes),
      speech && sound(speech, `${title}: its speech`),
      h("p", words),
    );
  return h(
    "li",
    h(
      "div",
      h("div.sub", "Sample"),
      one.picture && !one.boxes && picture(one.picture, ""),
      one.sound && sound(one.sound, `Play ${one.sample}`),
      h("p", one.sample),
      one.label && h("p.sub", `Label: ${one.label}`),
    ),
    side("Float", before, one.float_boxes, one.float_speech),
    side("Quantized", after, one.boxes, one.speech),
  );
}

/** Both texts, with the words marked that are not in their longest common subsequence. */
function marked(...texts) {
  const [a, b] = texts.map((text) => text.match(/\s+|\S+/g) ?? []);
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--)
    for (let j = b.length - 1; j >= 0; j--)
      common[i][j] =
        a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  const [before, after] = [[], []];
  const mark = (tag, word) => (word.trim() ? h(tag, word) : word);
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    if (i < a.length && a[i] === b[j]) {
      before.push(a[i++]);
      after.push(b[j++]);
    } else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1]))
      before.push(mark("del", a[i++]));
    else after.push(mark("ins", b[j++]));
  }
  return [before, after];
}
