// What nearly every page needs, in one import.

export * from "./api.js";
export * from "./dialog.js";
export * from "./dom.js";
export * from "./format.js";
export * from "./language.js";
export * from "./session.js";
export * from "./status.js";
export * from "./widgets.js";
