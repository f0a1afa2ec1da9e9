// Figures as people read them. One that is missing is a dash, never a zero.

const orDash = (write) => (value) => (value == null ? "–" : write(value));
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

/** Write a value in the largest of `units`, each [size, name] from the smallest, that it fills. */
const scaled = (units) =>
  orDash((value) => {
    const [size, name] = units.findLast(([size]) => value >= size) ?? units[0];
    return `${threeDigits(value / size)}\u00a0${name}`;
  });

export const count = orDash((value) => value.toLocaleString("en"));
export const loss = orDash((value) => value.toFixed(3));
export const f1 = orDash((value) => value.toFixed(1));
export const short = orDash(threeDigits);
export const seconds = scaled([[1e-3, "ms"], [1, "s"], [60, "min"], [3600, "h"], [86400, "d"]]);
export const milliseconds = orDash((value) => seconds(value / 1000));
export const bytes = scaled([[1, "B"], [1e3, "kB"], [1e6, "MB"], [1e9, "GB"]]);
export const megabytes = orDash((value) => bytes(value * 1e6));
export const joules = scaled([[1e-6, "µJ"], [1e-3, "mJ"], [1, "J"], [1e3, "kJ"]]);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const roughly = (number, isApproximate) => `${isApproximate && number ? "≈\u00a0" : ""}${count(number)}`;
export const words = (name) => name.replaceAll("_", " ");

export const moment = orDash((value) =>
  new Date(value * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }),
);

export const ago = orDash((value) => {
  const minutes = Math.floor((Date.now() / 1000 - value) / 60);
  return minutes < 1 ? "just now" : minutes < 60 ? `${minutes} min ago` : moment(value);
});
