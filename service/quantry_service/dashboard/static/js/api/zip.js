// Several files as one uncompressed ZIP64, which is how the API takes external data and images.
// The result only refers to the files, so their bytes are never all in memory.

const VERSION = 45; // the first with ZIP64
const UTF8_NAMES = 1 << 11;
const FIRST_OF_1980 = 0x21;
const SEE_ZIP64 = 0xffffffff;
const CHUNK_BYTES = 4 << 20;

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});

/** `members` are `{ path, file }`. `onProgress` is told how many bytes have been read. */
export async function zip(members, { onProgress, signal }) {
  const body = [];
  const directory = [];
  let offset = 0;
  let read = 0;
  for (const { path, file } of members) {
    const crc = await crc32(file, signal, (length) => onProgress((read += length)));
    const name = [...new TextEncoder().encode(path)];
    const shared = [u16(VERSION), u16(UTF8_NAMES), u16(0), u16(0), u16(FIRST_OF_1980), u32(crc)];
    shared.push(u32(SEE_ZIP64), u32(SEE_ZIP64), u16(name.length));
    const sizes = [u64(file.size), u64(file.size)];

    const header = join(u32(0x04034b50), shared, u16(20), name, u16(1), u16(16), sizes);
    body.push(header, file);
    const unused = Array(10).fill(0); // a comment's length, the disk, and attributes
    const entry = [u32(0x02014b50), u16(VERSION), shared, u16(28), unused, u32(SEE_ZIP64), name];
    directory.push(join(entry, u16(1), u16(24), sizes, u64(offset)));
    offset += header.length + file.size;
  }
  const size = directory.reduce((sum, entry) => sum + entry.length, 0);
  return new Blob([...body, ...directory, ending(members.length, size, offset)]);
}

/** The ZIP64 end record, its locator, and the classic end record that defers to them. */
function ending(count, size, offset) {
  return join(
    [u32(0x06064b50), u64(44), u16(VERSION), u16(VERSION), u32(0), u32(0)],
    [u64(count), u64(count), u64(size), u64(offset)],
    [u32(0x07064b50), u32(0), u64(offset + size), u32(1)],
    [
      u32(0x06054b50),
      u16(0),
      u16(0),
      u16(0xffff),
      u16(0xffff),
      u32(SEE_ZIP64),
      u32(SEE_ZIP64),
      u16(0),
    ],
  );
}

async function crc32(file, signal, onRead) {
  let crc = -1;
  for (let start = 0; start < file.size; start += CHUNK_BYTES) {
    const chunk = new Uint8Array(await file.slice(start, start + CHUNK_BYTES).arrayBuffer());
    signal.throwIfAborted();
    for (let at = 0; at < chunk.length; at++)
      crc = CRC_TABLE[(crc ^ chunk[at]) & 0xff] ^ (crc >>> 8);
    onRead(chunk.length);
  }
  return ~crc >>> 0;
}

const littleEndian = (length) => (value) =>
  Array.from({ length }, (_, place) => Math.floor(value / 256 ** place) % 256);
const [u16, u32, u64] = [2, 4, 8].map(littleEndian);

const join = (...parts) => Uint8Array.from(parts.flat(Infinity));
