export default { test: { alias: { "zod/v3": new URL("src/index.ts", import.meta.url).pathname } } };
