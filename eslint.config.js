import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import typescript from "typescript-eslint";

export default typescript.config(
  { ignores: ["build", "**/dist"] },
  {
    files: ["**/src/**/*.{ts,tsx}"],
    extends: [js.configs.recommended, typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
  {
    files: ["service/console/src/**/*.{ts,tsx}"],
    plugins: { hooks },
    rules: { "hooks/rules-of-hooks": "error", "hooks/exhaustive-deps": "error" },
  },
  {
    files: ["**/*.js", "**/*.mjs", "**/*.cjs"],
    extends: [js.configs.recommended],
    rules: { "no-undef": "off" },
  },
);
