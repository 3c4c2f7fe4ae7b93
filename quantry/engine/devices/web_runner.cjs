// Answers calls as quantry/agent/answering.py does, with ONNX Runtime Web. Its arguments are that
// package's folder, and the folder of the models' files. Each message follows its own length.
const fs = require("node:fs");
const path = require("node:path");

console.log = console.error; // standard output is for answers
const [, , home, folder] = process.argv;
const ort = require(require.resolve("onnxruntime-web", { paths: [path.dirname(home)] }));
ort.env.wasm.numThreads = 1;
ort.env.logLevel = "fatal";

const TIMED_MS = 30;
const ARRAYS = {
  bool: Uint8Array,
  float16: globalThis.Float16Array ?? Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};
const hardware = {
  runtime: "onnxruntime-web",
  version: ort.env.versions.web,
  processor: `WebAssembly in Node ${process.versions.node}`,
  architecture: "wasm32",
};
const sessions = new Map();

function read(size) {
  const bytes = Buffer.alloc(size);
  for (let at = 0; at < size;) {
    const count = fs.readSync(0, bytes, at, size - at);
    if (!count) process.exit(0);
    at += count;
  }
  return bytes;
}

function lengthOf(size) {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(BigInt(size));
  return bytes;
}

function unpack(bytes) {
  const end = 8 + Number(bytes.readBigUInt64LE());
  const restored = (item) => {
    if (Array.isArray(item)) return item.map(restored);
    if (item === null || typeof item !== "object") return item;
    if (item.pairs) return Object.fromEntries(item.pairs.map(([key, one]) => [key, restored(one)]));
    if (item.texts) return new ort.Tensor("string", item.texts, item.shape);
    const count = item.shape.reduce((a, b) => a * b, 1);
    const data = new ARRAYS[item.type](bytes.buffer, bytes.byteOffset + end + item.start, count);
    return new ort.Tensor(item.type, data, item.shape);
  };
  return restored(JSON.parse(bytes.toString("utf8", 8, end)));
}

function pack(value) {
  const buffers = [];
  let size = 0;
  const described = (item) => {
    if (Array.isArray(item)) return item.map(described);
    if (item === null || typeof item !== "object") return item;
    if (!(item instanceof ort.Tensor)) {
      return { pairs: Object.entries(item).map(([key, one]) => [key, described(one)]) };
    }
    if (item.type === "string") return { texts: item.data, shape: item.dims };
    const { buffer, byteOffset, byteLength } = item.data;
    buffers.push(Buffer.from(buffer, byteOffset, byteLength));
    size += byteLength;
    return { type: item.type, shape: item.dims, start: size - byteLength };
  };
  const text = Buffer.from(JSON.stringify(described(value)));
  return Buffer.concat([lengthOf(text.length), text, ...buffers]);
}

function open({ model, files }) {
  const content = (name) => fs.readFileSync(path.join(folder, files[name]));
  const others = Object.keys(files).filter((name) => name !== model);
  const externalData = others.map((name) => ({ path: name, data: content(name) }));
  const options = { executionProviders: ["wasm"], logSeverityLevel: 4, externalData };
  return ort.InferenceSession.create(content(model), options);
}

async function outcome(call) {
  if (!call.session) return {};
  for (const [key, session] of sessions) {
    if (!call.keep.includes(key) && sessions.delete(key)) await session.release();
  }
  if (!sessions.has(call.session)) sessions.set(call.session, await open(call));
  const session = sessions.get(call.session);
  if (!call.feed) return { output_names: session.outputNames };
  const times = [];
  let results;
  do {
    const start = performance.now();
    results = await session.run(call.feed, call.names);
    times.push(performance.now() - start);
  } while (call.timed && times.reduce((a, b) => a + b) < TIMED_MS);
  return { outputs: call.names.map((name) => results[name]), seconds: Math.min(...times) / 1000 };
}

async function serve() {
  for (;;) {
    const call = read(Number(read(8).readBigUInt64LE()));
    let answer;
    try {
      answer = await outcome(unpack(call));
    } catch (error) {
      answer = { refusal: String(error?.message ?? error) };
    }
    const packed = pack({ hardware, ...answer });
    const bytes = Buffer.concat([lengthOf(packed.length), packed]);
    for (let at = 0; at < bytes.length;) at += fs.writeSync(1, bytes, at);
  }
}

serve();
