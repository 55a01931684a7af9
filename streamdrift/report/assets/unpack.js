// The inverse of payload.py.
"use strict";

const UNKNOWN = 1023;
const FLAGGED = 1024;

function inflate(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

async function typedArray(text, length) {
  const buffer = await inflate(text).arrayBuffer();
  return buffer.byteLength > length ? new Uint16Array(buffer) : new Uint8Array(buffer);
}

async function unpack(packed) {
  const overview = await inflate(packed.overview).json();
  const windows = overview.windows.length;
  const cells = windows * overview.ranking.length;
  const distance = await typedArray(packed.distance, cells);
  const missing = await typedArray(packed.missing, cells);
  const fraction = (thousandths) => (thousandths === UNKNOWN ? null : thousandths / 1000);
  return {
    ...overview,
    cell: (feature, position) => ({
      flagged: distance[feature * windows + position] >= FLAGGED,
      distance: fraction(distance[feature * windows + position] % FLAGGED),
      missing: fraction(missing[feature * windows + position]),
    }),
    async shares(feature, position) {
      const { steps, base, data } = packed.shares[feature];
      const step = await typedArray(data, base.length * windows);
      const squares = base.map((from, bin) => ((from + step[bin * windows + position]) % (steps + 1)) ** 2);
      const total = squares.reduce((sum, each) => sum + each) || 1;
      return squares.map((each) => each / total);
    },
  };
}
