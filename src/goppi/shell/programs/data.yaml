# Databases, migrations, queues and backups.
programs:
  psql pgcli: {analyzer: sql, takes_value: -c --command -f --file -h --host -p -U -d -v -F -P --dbname --username, writes: -o}
  mysql mariadb mycli: {analyzer: sql, takes_value: -e --execute -h --host -u -P -D -S}
  sqlite3 sqlite duckdb litecli: {analyzer: sql, takes_value: -c -cmd -init -separator}
  mongo mongosh: {analyzer: sql, takes_value: --eval --host --port -u -p -f --file}
  sqlcmd: {analyzer: sql, takes_value: -Q -q -S -U -P -d -i}
  clickhouse-client clickhouse cqlsh snowsql cockroach trino presto hive beeline spark-sql usql sqlplus cypher-shell:
    {analyzer: sql, takes_value: -q --query -e --execute -c --command -f --file --host -u}
  snow:
    sends: true
    rules:
      - {match: sql, analyzer: sql, takes_value: -q --query -f}
  influx:
    rules:
      - {match: -execute, analyzer: sql}
  redis-cli valkey-cli keydb-cli: {analyzer: redis, takes_value: -h -p -a -n -u -s -r -i --user --pass --pattern}
  dropdb dropuser pg_dropcluster pg_resetwal pg_archivecleanup: {tier: irreversible, summary: "drops a database, its user or its log"}
  pg_isready: read
  pg_dump pg_dumpall mysqldump: {tier: read, writes: -f --file --result-file}
  pg_restore mongorestore mongoimport:
    tier: reversible
    rules:
      - {match: -c|--clean|--drop, tier: irreversible, summary: drops what is there before it restores}
  mysqladmin: {takes_value: -u -h -P}
  etcdctl:
    global_options: --endpoints
    rules:
      - {match: compact*, tier: irreversible, summary: deletes the history of every key}
  prisma drizzle-kit:
    rules:
      - {match: "** push --force-reset|--accept-data-loss|--force", tier: irreversible, summary: changes the schema and accepts the loss of data}
      - {match: "** push", tier: reversible, summary: changes the schema if no data would be lost}
      - {match: db execute, analyzer: sql, takes_value: --file --schema --url}
  alembic flask aerich knex sequelize sequelize-cli typeorm dbmate goose migrate atlas diesel sqlx sea-orm-cli flyway liquibase sqitch pgroll hasura:
    takes_value: -m --message -c -path -database -dir --app
    dry_run: --sql
    rules:
      - {match: "** revision|create|new|add|generate|*:make|*:generate|*:create", tier: reversible}
      - {match: "** downgrade|down|down-to|revert|redo|undo|clean|fresh|rollback*|*:rollback|*:down|*:undo*|*:revert", tier: irreversible, summary: undoes migrations and drops their data}
      - {match: --down, tier: irreversible, summary: undoes migrations and drops their data}
  wp drush:
    rules:
      - {match: db import, tier: irreversible, summary: replaces a database}
      - {match: "search-replace|si|site[:-]install|sql[:-]sync", tier: irreversible, summary: replaces data throughout a database}
  nodetool:
    rules:
      - {match: "** assassinate|drain|cleanup|scrub", tier: irreversible, summary: takes a node out of service or deletes its data}
  rails rake mix artisan console ace:
    rules:
      - {match: runner|r, analyzer: snippet}
      - {match: tinker, analyzer: snippet, takes_value: --execute}
      - {match: destroy|d|generate|g|test|*cache*|config:clear|view:clear|route:clear|optimize:clear|tmp:*|log:*|assets:*|deps.*, tier: reversible}
      - {match: "** db:drop*|db:reset|db:purge*|db:rollback|db:schema:load|db:migrate:down|db:migrate:re*|db:truncate_all|db:seed:replant", tier: irreversible, summary: drops data from the database}
      - {match: "ecto.drop|ecto.reset|ecto.rollback|migrat*:fresh|migrat*:refresh|migrat*:rollback|doctrine:fixtures:load|doctrine:schema:update", tier: irreversible, summary: drops data from the database}
      - {match: "db:migrate VERSION=0", tier: irreversible, summary: undoes migrations and drops their data}
      - {match: release|hex.publish, tier: irreversible, sends: true, summary: publishes a package}
  manage.py django-admin:
    rules:
      - {match: shell|shell_plus, analyzer: snippet, takes_value: -c --command}
      - {match: dbshell, analyzer: sql, takes_value: -c}
      - {match: migrate * zero, tier: irreversible, summary: undoes migrations and drops their data}
      - {match: sqlflush|sqlmigrate|showmigrations|check, tier: read}
  neo4j-admin rethinkdb:
    rules:
      - {match: --overwrite-destination|--force, tier: irreversible, summary: replaces a database}
  dbt:
    rules:
      - {match: --full-refresh, tier: irreversible, summary: drops and rebuilds tables}
  kafka-topics kafka-topics.sh kafka-consumer-groups kafka-consumer-groups.sh kafka-acls kafka-acls.sh:
    sends: true
    rules:
      - {match: --delete|--remove|--delete-offsets, tier: irreversible, summary: deletes topics or groups}
      - {match: --reset-offsets --execute, tier: irreversible, summary: moves a group's offsets}
      - {match: --list|--describe, tier: read}
  kcat kafkacat:
    rules:
      - {match: -P, tier: irreversible, sends: true, summary: sends messages}
  rabbitmqctl rabbitmqadmin rpk nats pulsar-admin celery temporal airflow: {takes_value: -A -p -n --app}
  restic borg kopia duplicity tarsnap tmutil pgbackrest wal-g:
    global_options: -r --repo
    dry_run: -n
    rules:
      - {match: "** restore --delete|--delta|--force", tier: irreversible, summary: replaces files with a backup}
      - {match: "** expire|compact|recreate|deletelocalsnapshots", tier: irreversible, summary: deletes backups}
  hdfs hadoop:
    rules:
      - {match: -rm|-rmr|-expunge|-format, tier: irreversible, sends: true, summary: deletes stored files}
  dvc mlflow ipfs:
    rules:
      - {match: "** gc", tier: irreversible, summary: deletes stored versions of data}
      - {match: push, tier: reversible, sends: true}
