// Follows protocol/errors.py.

/** Its message is for people: it names the cause, and what to do. */
export class EdgewitError extends Error {}
