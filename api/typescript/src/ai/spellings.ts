/** The one accepted spelling of each `format` that servers convert. Another could slip past a ban. */
import { isIPv4, isIPv6 } from "node:net";
import { unescape as decoded } from "node:querystring";

type Spelling = { fits: (text: string) => boolean; wording: string };

const like = (pattern: string) => (text: string) => new RegExp(`^(?:${pattern})$`).test(text);
const asUrl = (text: string) => (URL.canParse(text) ? new URL(text) : undefined);

function isPlainAddress(text: string): boolean {
  return isIPv4(text) || (isIPv6(text) && asUrl(`http://[${text}]`)?.hostname === `[${text}]`);
}

function isPlainNetwork(text: string): boolean {
  return isPlainAddress(/^(.+)\/(0|[1-9]\d*)$/.exec(text)?.[1] ?? "");
}

function isPlainUrl(text: string): boolean {
  const withRoot = text.replace(/^([^/]*\/\/[^/?#]*)(?=[?#]|$)/, "$1/");
  const read = asUrl(text)?.href ?? text; // what cannot be read is not converted
  return [text, withRoot].some((written) => decoded(written) === decoded(read));
}

function isPlainEmail(text: string): boolean {
  const domain = text.slice(text.lastIndexOf("@") + 1);
  return domain === domain.toLowerCase() && !/[\s<>]/.test(text);
}

const isPlainPath = (text: string) => text !== "" && !/\/\/|\/\.(\/|$)/.test(text);

function named(formats: string[], fits: Spelling["fits"], wording: string): [string, Spelling][] {
  return formats.map((format) => [format, { fits, wording }]);
}

const DATE = String.raw`\d{4}-\d\d-\d\d`;
const TIME = String.raw`\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?`;
const UUIDS = ["", ..."12345678"].map((version) => `uuid${version}`);
const NETWORKS = ["ipv4network", "ipv6network", "ipvanynetwork"];

export const SPELLINGS = new Map<unknown, Spelling>([
  ...named(UUIDS, like("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"), "a UUID in lower case, with hyphens"),
  ...named(
    ["ipv4", "ipv6", "ipvanyaddress"],
    isPlainAddress,
    "an IP address in its shortest form, in lower case",
  ),
  ...named(NETWORKS, isPlainNetwork, "a network in its shortest form, such as 10.0.0.0/8"),
  ...named(["path", "file-path", "directory-path"], isPlainPath, "a path with no empty or . segment"),
  ...named(["date"], like(DATE), "a date such as 2030-01-31"),
  ...named(["time"], like(TIME), "a time such as 09:30:00"),
  ...named(["date-time"], like(`${DATE}T${TIME}`), "a time such as 2030-01-31T09:30:00Z"),
  ...named(["duration"], like(String.raw`-?P[\d.YMWDTHS]+`), "a duration such as PT30M"),
  ...named(["email"], isPlainEmail, "a bare address, with its domain in lower case"),
  ...named(["uri"], isPlainUrl, "a URL with a lower-case ASCII host, and no default port or dot segment"),
]);
