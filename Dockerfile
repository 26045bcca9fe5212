# For Docker's classic builder, which Cloud Build uses, as well as BuildKit: so no --chmod, --mount or heredoc.
# cloudbuild.yaml names the same image. CONTRIBUTING.md says how to move to a newer one.
FROM node:24.22.0-bookworm-slim@sha256:a5f4366e834695d5f363b920c104953a535d3a9864d1bdf74566a0ebe01daee5 AS base

# Both installs skip scripts: no dependency needs one, and our own `prepare` would compile too early.
FROM base AS compiled
WORKDIR /app
COPY package.json package-lock.json ./
# Optional packages stay, since the compiler's binary is one.
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
# COPY keeps a file's mode and gives it to root, so after a checkout under umask 027 no other user could read it.
RUN npm run build && chmod -R a+rX package.json dist

FROM base AS dependencies
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund --omit=dev --omit=optional

FROM base
WORKDIR /app
ENV NODE_ENV=production HOST=0.0.0.0
COPY --from=dependencies /app/node_modules node_modules
# esbuild's binary is an optional package too. It bundles a transform that is mounted beside MILLRACE_CONFIG.
COPY --from=compiled /app/node_modules/@esbuild node_modules/@esbuild
COPY --from=compiled /app/package.json ./
COPY --from=compiled /app/dist/lib dist/lib
COPY --from=compiled /app/dist/functions dist/functions
COPY --from=compiled /app/dist/services dist/services
COPY --from=compiled /app/dist/terminal dist/terminal
COPY --from=compiled /app/dist/cli dist/cli
USER node
EXPOSE 8080
# No shell and no npm in between, so that Node gets SIGTERM. For another command, pass `dist/cli/main.js COMMAND`.
ENTRYPOINT ["node"]
# On a small instance Node would choose 16, in which messages do not die young (see services/worker/garbage.ts).
CMD ["--max-semi-space-size=32", "dist/services/worker/main.js"]
