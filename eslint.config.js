// Paths are from the repository's root, where `npm run lint` runs ESLint.

import js from "@eslint/js";
import globals from "globals";

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      "eqeqeq": "error",
      "prefer-const": "error",
      "max-len": ["error", 120],
      "max-lines": ["error", 299],
      "no-restricted-properties": ["error", ...MARKUP.map((property) => ({ property, message: "Use textContent." }))],
    },
  },
  { files: ["tests/browser/**"], languageOptions: { globals: globals.node } },
];
