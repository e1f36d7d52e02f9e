import { defineConfig } from "vite";

// The server embeds exactly index.html, app.js and app.css, and may sit under any path.
export default defineConfig({
  base: "./",
  build: {
    modulePreload: false,
    rolldownOptions: { output: { entryFileNames: "app.js", assetFileNames: "app[extname]" } },
  },
});
