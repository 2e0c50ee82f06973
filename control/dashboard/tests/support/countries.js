// A tiny database in MaxMind's format, in which the first three bits of an IPv4 address name its country.

export const COUNTRIES = ["US", "DE", "GB", "IN", "BR", "FR", "JP", "CA"];

export const addressIn = (country, number = 0) =>
  `${COUNTRIES.indexOf(country) * 32 + 5}.1.${(number >> 8) & 255}.${number & 255}`;

const text = (value) => [0x40 | value.length, ...Buffer.from(value)];
const map = (fields) => [
  0xe0 | Object.keys(fields).length,
  ...Object.entries(fields).flatMap(([name, value]) => [...text(name), ...value]),
];
const uint16 = (value) => [0xa1, value];

export function countryDatabase() {
  const records = COUNTRIES.map((code) => map({ country: map({ iso_code: text(code) }) }));
  const [nodes, gap] = [COUNTRIES.length - 1, Array(16).fill(0)];
  // The tree is laid out as a heap, and a child past the last node is a record.
  const pointer = (child) => (child < nodes ? child : nodes + gap.length + (child - nodes) * records[0].length);
  const tree = Array.from({ length: 2 * nodes }, (_, at) => [0, pointer(at + 1) >> 8, pointer(at + 1) & 255]);
  const metadata = map({
    binary_format_major_version: uint16(2),
    binary_format_minor_version: uint16(0),
    build_epoch: [0x01, 0x02, 1],
    database_type: text("Test-Country"),
    description: map({}),
    ip_version: uint16(4),
    languages: [0x00, 0x04],
    node_count: [0xc1, nodes],
    record_size: uint16(24),
  });
  const marker = [0xab, 0xcd, 0xef, ...Buffer.from("MaxMind.com")];
  return Buffer.from([tree, gap, records, marker, metadata].flat(2));
}
