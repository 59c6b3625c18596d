// Numbers and times, as people read them.

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

/** @param {number} number */
export function count(number) {
  return whole.format(number);
}

/** @param {number} number */
export function compact(number) {
  return short.format(number);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

/** @param {string} time */
export function fromNow(time) {
  const seconds = Math.round((Date.parse(time) - Date.now()) / 1000);
  if (Math.abs(seconds) < 5) return "just now";
  return seconds > 0 ? `in ${duration(seconds)}` : `${duration(-seconds)} ago`;
}

/** @param {string} time */
export function fullTime(time) {
  return moment.format(new Date(time));
}

/** @param {string} time */
export function clockTime(time) {
  return clock.format(new Date(time));
}

/** @param {string | null} schedule */
export function scheduleWords(schedule) {
  if (!schedule) return "Manual";
  if (schedule === "continuous") return "Continuous";
  return isInterval(schedule) ? `Every ${schedule}` : schedule;
}

/** @param {string} schedule */
export function isInterval(schedule) {
  return /^(\d+ ?[a-z]+ ?)+$/i.test(schedule);
}

/**
 * The server's messages start in lower case.
 * @param {string} text
 */
export function sentence(text) {
  return /^[a-z]+( |$)/.test(text) ? text[0].toUpperCase() + text.slice(1) : text;
}

/**
 * One word for a POSIX shell, whatever it holds.
 * @param {string} text
 */
export function shellWord(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
