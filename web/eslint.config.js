import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig(js.configs.recommended, typescript.configs.strictTypeChecked, {
  languageOptions: { parserOptions: { projectService: true } },
  plugins: { "react-hooks": { rules: hooks.rules } },
  rules: {
    // The type checker knows the globals.
    "no-undef": "off",
    "react-hooks/rules-of-hooks": "error",
    "react-hooks/exhaustive-deps": "error",
    "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
    "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
    // uPlot's enums exist only as types, so their numbers have to be written out.
    "@typescript-eslint/no-unsafe-enum-assignment": "off",
    "@typescript-eslint/explicit-module-boundary-types": "error",
  },
});
