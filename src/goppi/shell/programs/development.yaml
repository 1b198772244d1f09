# Package managers, build tools and task runners.
programs:
  npm pnpm yarn bun:
    global_options: --filter -F -w --workspace --registry
    chdir: -C --dir --prefix --cwd
    rules:
      - {match: "publish|unpublish|deprecate", tier: irreversible, sends: true, summary: changes what the registry offers to everyone}
      - {match: npm publish, tier: irreversible, sends: true, summary: publishes a package}
      - {match: owner|dist-tag|access|token|team add|rm|remove|set|revoke, tier: irreversible, sends: true, summary: changes the package or account at the registry}
      - {match: exec|dlx|x, wraps: 0, script: -c --call, takes_value: -p --package}
      - {match: -e|--eval, analyzer: snippet, takes_value: -e --eval}
      - {match: prisma|drizzle-kit|mikro-orm|sequelize-cli|node-pg-migrate|db-migrate|migrate-mongo|kysely|payload|strapi|medusa|rw|redwood|vite|astro|tsup|webpack|ng|node|ts-node|wrangler|supabase|vercel|rimraf|knex|sequelize|typeorm|cdk|changeset|lerna|tsx|vitest|jest|playwright|eslint|biome|prettier, analyzer: tool}
      - {match: workspace * add|remove, tier: reversible}
      - {match: ls|list|view|info|outdated|why|explain|whoami|root|search|docs|repo|bugs|help|show, tier: read}
      - {match: install|i|ci|add|remove|rm|uninstall|un|prune|cache|store|pm|link|unlink|config|pkg|dedupe|update|test, tier: reversible}
      - {match: "** release|release:*", tier: irreversible, sends: true, summary: runs the script that releases}
  npx bunx pnpx uvx corepack: {wraps: 0, script: -c --call, takes_value: -p --package --from --with --python}
  uv:
    global_options: --project --python -p --cache-dir --config-file
    chdir: --directory
    rules:
      - {match: run, wraps: 0, takes_value: --with --with-requirements --with-editable --group --only-group --no-group --extra --package --env-file --index}
      - {match: tool run, wraps: 0, takes_value: --from --with}
      - {match: publish, tier: irreversible, sends: true, summary: publishes a package}
      - {match: venv -c|--clear, analyzer: environment}
      - {match: venv, tier: reversible, creates: "1"}
      - {match: pip list|show|freeze|tree|check, tier: read}
      - {match: "*", tier: reversible}
  poetry pipenv pdm hatch rye pixi pipx conda mamba micromamba:
    global_options: -n --name -p --prefix -C -e
    rules:
      - {match: run, wraps: 0, takes_value: --spec}
      - {match: publish, tier: irreversible, sends: true, summary: publishes a package}
      - {match: shell.*|shell, prints_setup: true, tier: reversible}
      - {match: list|show|info|search, tier: read}
      - {match: "*", tier: reversible}
  bundle direnv mise asdf rbenv pyenv nodenv fnm nvm opam devbox ssh-agent starship zoxide dircolors luarocks:
    tier: reversible
    rules:
      - {match: upload, tier: irreversible, sends: true, summary: publishes a package}
      - {match: which, analyzer: which}
      - {match: exec ., wraps: 0}
      - {match: "exec [0-9]*|v[0-9]*|lts/*|default", wraps: 0}
      - {match: exec|x, wraps: 0}
      - {match: init|env|activate|hook|export|shellenv|virtualenv-init, prints_setup: true, tier: read}
    prints_setup: true
  volta:
    tier: reversible
    rules:
      - {match: which, analyzer: which}
      - {match: run, wraps: 0, takes_value: --node --npm --pnpm --yarn --env}
  rustup:
    tier: reversible
    rules:
      - {match: which, analyzer: which}
      - {match: run, wraps: 1}
  nix-shell: {tier: reversible, script: --run --command}
  foreman honcho overmind nf:
    rules:
      - {match: run, wraps: 0, takes_value: -e --env -f}
  env-cmd: {wraps: 0, takes_value: -f --file -e}
  venv virtualenv:
    creates: all
    takes_value: -p --python --prompt
    rules:
      - {match: --clear, analyzer: environment}
  vite vitepress next astro vue-cli-service ng jekyll mdbook zola storybook docusaurus:
    rules:
      - {match: build --emptyOutDir=false|--no-emptyOutDir|--no-clean|--delete-output-path=false, tier: reversible}
      - {match: build|b|export, analyzer: output}
      - {match: clear, tier: reversible}
  typedoc build-storybook: {analyzer: output}
  expo:
    rules:
      - {match: prebuild --clean, tier: irreversible, summary: deletes the android and ios folders with any edits in them}
      - {match: export, analyzer: output}
  pip:
    tier: reversible
    rules:
      - {match: list|show|freeze|check|index, tier: read}
  cargo:
    global_options: --manifest-path -p --package
    rules:
      - {match: publish|yank|owner, unless: --list, tier: irreversible, sends: true, summary: changes what the registry offers to everyone}
      - {match: release --execute|-x, tier: irreversible, sends: true, summary: publishes a package}
      - {match: +* publish|yank, tier: irreversible, sends: true, summary: changes what the registry offers to everyone}
      - {match: sqlx, analyzer: tool}
      - {match: tree|metadata|search, tier: read}
      - {match: "*", tier: reversible}
  go:
    tier: reversible
    rules:
      - {match: version|list|doc, tier: read}
      - {match: env *, unless: -w -u, tier: read}
      - {match: env, unless: -w -u, tier: read, prints_setup: true}
      - {match: build|test, tier: reversible, writes: -o -coverprofile -cpuprofile -memprofile}
  dotnet:
    rules:
      - {match: nuget push|delete, tier: irreversible, sends: true, summary: changes what the registry offers to everyone}
      - {match: ef database update 0, tier: irreversible, summary: undoes migrations and drops their data}
      - {match: new, analyzer: generator}
      - {match: ef migrations remove -f|--force, tier: irreversible, summary: undoes a migration and drops its data}
      - {match: ef database update ?*, takes_value: -p --project -s --startup-project -c --context --connection --configuration --framework, tier: irreversible, summary: undoes any later migrations and drops their data}
      - {match: ef database drop, tier: irreversible, summary: drops a database}
      - {match: "*", tier: reversible}
  xcrun:
    rules:
      - {match: simctl terminate|uninstall|push|privacy, tier: reversible}
  adb:
    global_options: -s
    rules:
      - {match: push|logcat|forward|reverse, tier: reversible}
  cmake:
    tier: reversible
    rules:
      - {match: rm|remove|remove_directory -E, deletes: all}
  pytest py.test:
    tier: reversible
    writes: --junitxml --junit-xml
    rules:
      - {match: --basetemp, analyzer: output}
  gem pod nuget composer dart flutter swift cabal stack conan vcpkg deno:
    rules:
      - {match: "** push|yank", tier: irreversible, sends: true, summary: changes what the registry offers to everyone}
      - {match: owner -a|-r|--add|--remove, tier: irreversible, sends: true, summary: changes who may publish a package}
      - {match: eval, analyzer: snippet}
      - {match: remove -r|--remote, tier: irreversible, sends: true, summary: changes what the registry offers to everyone}
      - {match: remove|rm|uninstall|clean|run, tier: reversible}
      - {match: pub|package remove|reset|purge-cache, tier: reversible}
  semantic-release release-it np goreleaser gh-pages surge dput:
    tier: irreversible
    summary: publishes a release or a site
    sends: true
    dry_run: --snapshot --preview --noop
    rules:
      - {match: check|build|init, tier: reversible, sends: false}
      - {match: --skip=*publish*|--skip-publish, tier: reversible, sends: false}
  mkdocs:
    rules:
      - {match: build, unless: --dirty, analyzer: output}
      - {match: gh-deploy, tier: irreversible, sends: true, summary: publishes a site}
  eas fastlane:
    rules:
      - {match: "** submit|update|release|deliver|pilot|supply", tier: irreversible, sends: true, summary: ships an app}
  make gmake just task invoke nox tox turbo mage:
    analyzer: tasks
    global_options: -C --directory -f --file --filter
    chdir: -C --directory
    dry_run: -n --just-print --list
    rules:
      - {match: "** release", tier: irreversible, sends: true, summary: runs the target that releases}
      - {match: prune * --docker, tier: reversible}
  nx:
    rules:
      - {match: reset, tier: reversible, summary: clears a cache}
      - {match: release, tier: irreversible, sends: true, summary: publishes packages}
  mvn mvnw gradle gradlew sbt:
    rules:
      - {match: "** *MavenLocal|publishLocal|dependency:*", tier: reversible}
      - {match: "** deploy|publish*|release:perform", tier: irreversible, sends: true, summary: publishes a package}
      - {match: "** flyway:clean|flywayClean", tier: irreversible, summary: drops everything in the database}
      - {match: "*", tier: reversible}
  unittest jest vitest mocha playwright cypress rspec phpunit ctest bats coverage: reversible
  tsc eslint biome mypy pyright flake8 pylint golangci-lint shellcheck pre-commit lefthook husky rubocop ninja bazel meson: reversible
  java: {takes_value: -jar -cp -classpath --class-path -s -auth}
  playwright-cli agent-browser watchman ccache sccache act kubeconform kube-score kube-linter ansible-lint tflint checkov trivy stern skills: reversible
  rustc swiftc: {tier: reversible, writes: -o}
  javac xcodebuild ffmpeg convert magick pandoc code open xdg-open say: reversible
  claude codex gemini aider opencode ast-grep semgrep comby gopls gorename: reversible
  cc gcc g++ c++ clang clang++: {tier: reversible, writes: -o}
  sg: {tier: reversible, script: -c}
  black isort ruff rustfmt autoflake: reversible
  prettier gofmt goimports clang-format shfmt:
    tier: read
    rules:
      - {match: -w|--write|-i, tier: reversible, edits: all, takes_value: --config --ignore-path --log-level}
  json.tool: {tier: read, reads: "1", writes: "2", takes_value: --indent}
  goppi: reversible
