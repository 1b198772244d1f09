# Databases, migrations, queues and backups.
programs:
  psql pgcli: {analyzer: sql, takes_value: -c --command -f --file -h --host -p -U -d -v -F -P --dbname --username, writes: -o}
  mysql mariadb mycli: {analyzer: sql, takes_value: -e --execute -h --host -u -P -D -S}
  sqlite3 sqlite duckdb litecli: {analyzer: sql, takes_value: -c -cmd -init -separator}
  mongo mongosh: {analyzer: sql, takes_value: --eval --host --port -u -p -f --file}
  sqlcmd: {analyzer: sql, takes_value: -Q -q -S -U -P -d -i}
  clickhouse-client clickhouse cqlsh snowsql cockroach trino presto hive beeline spark-sql usql sqlplus cypher-shell ysqlsh impala-shell:
    {analyzer: sql, takes_value: -q --query -e --execute -c --command -f --file --host -u}
  snow:
    sends: true
    rules:
      - {match: sql, analyzer: sql, takes_value: -q --query -f}
  influx:
    rules:
      - {match: -execute, analyzer: sql}
  redis-cli valkey-cli keydb-cli: {analyzer: redis, takes_value: -h -p -a -n -u -s -r -i --user --pass --pattern --cacert --cert --key --sni -t -d}
  dropdb dropuser pg_dropcluster pg_resetwal pg_archivecleanup: {tier: irreversible, summary: "drops a database, its user or its log"}
  pg_isready: read
  pg_dump pg_dumpall mysqldump: {tier: read, writes: -f --file --result-file}
  pg_restore mongorestore mongoimport:
    tier: reversible
    rules:
      - {match: -c|--clean|--drop, tier: irreversible, summary: drops what is there before it restores}
  mysqladmin:
    takes_value: -u -h -P
    rules:
      - {match: flush-status|flush-hosts|flush-privileges|flush-tables, tier: reversible}
      - {match: "** shutdown|kill", tier: irreversible, summary: stops the database or its work}
  etcdctl:
    global_options: --endpoints
    rules:
      - {match: compact*, tier: irreversible, summary: deletes the history of every key}
  prisma drizzle-kit:
    rules:
      - {match: "** push --force-reset|--accept-data-loss|--force", tier: irreversible, summary: changes the schema and accepts the loss of data}
      - {match: "** push", tier: reversible, summary: changes the schema if no data would be lost}
      - {match: db execute, analyzer: sql, takes_value: --file --schema --url}
      - match: migrate --shadow-database-url=?*
        takes_value: --shadow-database-url
        unless: --shadow-database-url=*[Ss][Hh][Aa][Dd][Oo][Ww]* --shadow-database-url=*:memory:*
        tier: irreversible
        summary: wipes the database that it is given as a shadow, whose name does not say that it is one
      - {match: migrate dev -f|--force, tier: irreversible, summary: may reset the database without asking}
      - {match: migrate diff|status, tier: read, writes: -o --output}
  alembic flask aerich knex sequelize sequelize-cli typeorm dbmate goose migrate atlas diesel sqlx sea-orm-cli flyway liquibase sqitch pgroll hasura mikro-orm mikro-orm-esm typeorm-ts-node-commonjs typeorm-ts-node-esm node-pg-migrate db-migrate migrate-mongo umzug kysely graphile-migrate phinx doctrine doctrine-migrations cake sql-migrate soda buffalo piccolo yoyo pw_migrate dbmigrate refinery payload medusa:
    takes_value: -m --message -c -path -database -dir --app
    dry_run: --sql
    rules:
      - {match: shell, analyzer: snippet}
      - {match: query, analyzer: sql}
      - {match: "** *:fresh|*:refresh|schema:sync|down:*|backwards|reapply|rollback-*", tier: irreversible, summary: drops data from the database}
      - {match: schema apply --auto-approve, tier: irreversible, summary: changes the schema and accepts the loss of data}
      - {match: "*schema*:update --run|--force", unless: --safe, tier: irreversible, summary: changes the schema and accepts the loss of data}
      - {match: migrate -t=0|--target=0, takes_value: -t --target, tier: irreversible, summary: undoes migrations and drops their data}
      - {match: "** revision|create|new|add|generate|*:make|*:generate|*:create", tier: reversible}
      - {match: "** downgrade|down|down-to|revert|redo|undo|clean|fresh|rollback*|*:rollback|*:down|*:undo*|*:revert", tier: irreversible, summary: undoes migrations and drops their data}
      - {match: --down, tier: irreversible, summary: undoes migrations and drops their data}
  wp drush:
    rules:
      - {match: db import, tier: irreversible, summary: replaces a database}
      - {match: db query|cli, analyzer: sql}
      - {match: "sql[:-]query|sqlq|sql[:-]cli|sqlc", analyzer: sql}
      - {match: "eval|ev|php[:-]eval|shell", analyzer: snippet}
      - {match: "search-replace|si|site[:-]install|sql[:-]sync", tier: irreversible, summary: replaces data throughout a database}
  strapi directus keystone convex:
    rules:
      - {match: import|transfer --force|--replace|--replace-all, tier: irreversible, summary: replaces what the database holds}
      - {match: schema apply -y|--yes, tier: irreversible, summary: changes the schema and accepts the loss of data}
      - {match: --reset-db, tier: irreversible, summary: drops data from the database}
  psqldef mysqldef sqlite3def mssqldef:
    tier: reversible
    rules:
      - {match: --enable-drop*, tier: irreversible, summary: changes the schema and accepts the loss of data}
  psysh irb pry iex: {analyzer: snippet, takes_value: -e --eval -r -S}
  nodetool:
    rules:
      - {match: "** assassinate|drain|cleanup|scrub", tier: irreversible, summary: takes a node out of service or deletes its data}
      - {match: flush, tier: reversible, summary: writes memory to disk}
  rails rake mix artisan console ace spark yii craft hanami:
    dry_run: --pretend --dump-sql
    rules:
      - {match: runner|r, analyzer: snippet}
      - {match: console|c|repl, analyzer: snippet}
      - {match: tinker|eval|run, analyzer: snippet, takes_value: --execute -e --eval}
      - {match: "key:generate --force", unless: --show, tier: irreversible, summary: replaces the key with which stored data is encrypted}
      - {match: "schema:dump --prune", tier: irreversible, summary: deletes the migration files}
      - {match: db drop|rollback, tier: irreversible, summary: drops data from the database}
      - {match: "db|dbconsole|dbal:run-sql|doctrine:query:*sql|doctrine:query:dql", analyzer: sql}
      - {match: "** db:structure:load|db:fixtures:load|db:setup|db:schema:load:*|db:reset:*|db:rollback:*", tier: irreversible, summary: replaces what the database holds}
      - {match: "migrate/down|migrate/fresh|migrate/redo|db/restore|d:d:d|d:s:d|d:f:l|hautelook:fixtures:load|*:migrate-fresh|*:migrate-refresh", unless: --append, tier: irreversible, summary: drops data from the database}
      - {match: "doctrine:migrations:migrate|d:m:m first|prev|0", tier: irreversible, summary: undoes migrations and drops their data}
      - {match: "doctrine:migrations:execute --down", tier: irreversible, summary: undoes migrations and drops their data}
      - {match: "** db:drop*|db:reset|db:purge*|db:rollback|db:schema:load|db:migrate:down|db:migrate:re*|db:truncate_all|db:seed:replant", tier: irreversible, summary: drops data from the database}
      - {match: "ecto.drop|ecto.reset|ecto.rollback|migrat*:fresh|migrat*:refresh|migrat*:rollback|doctrine:fixtures:load|doctrine:schema:update", tier: irreversible, summary: drops data from the database}
      - {match: "db:migrate VERSION=0", tier: irreversible, summary: undoes migrations and drops their data}
      - {match: destroy|d|generate|g|make:*|*.gen.*|test|*cache*|config:clear|view:clear|route:clear|optimize:clear|tmp:*|log:*|assets:*|deps.*, tier: reversible}
      - {match: release|hex.publish, tier: irreversible, sends: true, summary: publishes a package}
  manage.py django-admin:
    rules:
      - {match: shell|shell_plus, analyzer: snippet, takes_value: -c --command}
      - {match: dbshell, analyzer: sql, takes_value: -c}
      - {match: migrate * zero, tier: irreversible, summary: undoes migrations and drops their data}
      - {match: makemigrations|collectstatic, tier: reversible}
      - {match: sqlflush|sqlmigrate|showmigrations|check, tier: read}
  neo4j-admin rethinkdb:
    rules:
      - {match: --overwrite-destination|--force, tier: irreversible, summary: replaces a database}
  dbt:
    rules:
      - {match: --full-refresh, tier: irreversible, summary: drops and rebuilds tables}
  kafka-topics kafka-consumer-groups kafka-acls kafka-configs kafka-storage kafka-reassign-partitions:
    sends: true
    rules:
      - {match: --delete|--remove|--delete-offsets, tier: irreversible, summary: deletes topics or groups}
      - {match: --execute, tier: irreversible, summary: moves partitions or a group's offsets}
      - {match: --add-config=*retention*, takes_value: --add-config, tier: irreversible, summary: deletes older messages}
      - {match: format, tier: irreversible, summary: erases a broker's storage}
      - {match: --list|--describe, tier: read}
  kcat kafkacat:
    rules:
      - {match: -P, tier: irreversible, sends: true, summary: sends messages}
  kafka-console-producer mosquitto_pub: {tier: irreversible, sends: true, summary: sends messages}
  kafka-streams-application-reset: {tier: irreversible, sends: true, summary: deletes an application's topics and offsets}
  rabbitmqctl rabbitmqadmin rpk kafkactl kaf pulsar-admin pulsarctl temporal gluster rados rbd: {sends: true, takes_value: -p -n}
  nats:
    sends: true
    rules:
      - {match: "* rmm", tier: irreversible, summary: deletes a message}
  ceph:
    sends: true
    rules:
      - {match: osd out|lost, tier: irreversible, summary: takes a disk out of service}
  celery airflow: {takes_value: -A --app}
  restic borg kopia duplicity tmutil wal-g:
    global_options: -r --repo
    dry_run: -n
    rules:
      - {match: "** restore --delete|--delta|--force", tier: irreversible, summary: replaces files with a backup}
      - {match: "** expire|compact|recreate|deletelocalsnapshots", tier: irreversible, summary: deletes backups}
  pgbackrest:
    rules:
      - {match: restore|expire, tier: irreversible, summary: replaces a database or deletes its backups}
  tarsnap:
    rules:
      - {match: -d, tier: irreversible, summary: deletes backups}
  hdfs hadoop:
    rules:
      - {match: -rm|-rmr|-expunge|-format, tier: irreversible, sends: true, summary: deletes stored files}
  dvc mlflow ipfs:
    rules:
      - {match: "** gc", tier: irreversible, summary: deletes stored versions of data}
      - {match: push, tier: reversible, sends: true}
