-- Every table and view that can be a stream, in the shape of `Table`. A condition may be appended.
SELECT
    c.oid::int8 AS oid,
    n.nspname AS schema,
    c.relname AS name,
    c.relkind AS form,
    EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'
    ) AS of_extension,
    coalesce(has_table_privilege(c.oid, 'SELECT'), false) AS is_readable,
    c.relrowsecurity AND row_security_active(c.oid) AS hides_rows,
    (
        SELECT min(xmin::text) FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND objid = c.oid AND refclassid = 'pg_namespace'::regclass
    ) AS placed_by,
    ARRAY(
        SELECT json_build_object(
            'number', attnum,
            'name', attname,
            'type_oid', atttypid::int8,
            'modifier', atttypmod,
            'type_sql', format_type(atttypid, atttypmod),
            'dimensions', attndims,
            'not_null', attnotnull,
            'generated', attgenerated,
            'is_readable', has_schema_privilege(n.oid, 'USAGE') AND has_column_privilege(c.oid, attnum, 'SELECT') IS TRUE,
            'altered_by', xmin::text
        )
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
    ) AS columns,
    (
        SELECT json_build_object(
            'columns', ARRAY(
                SELECT attname FROM generate_series(0, indnkeyatts - 1) place
                JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[place] ORDER BY place
            ),
            'is_deferrable', NOT indimmediate
        )
        FROM pg_index WHERE indrelid = c.oid AND (indisprimary OR indisreplident) ORDER BY indisreplident DESC LIMIT 1
    ) AS key,
    ARRAY(
        WITH RECURSIVE tree (oid, is_native) AS (
            SELECT c.oid, true
            UNION ALL
            -- Attaching a table updates the row of each of its own columns, and of no system column.
            SELECT inhrelid, is_native AND EXISTS (
                SELECT FROM pg_attribute own JOIN pg_attribute system USING (attrelid)
                WHERE attrelid = inhrelid AND own.attnum > 0 AND own.attinhcount > 0 AND system.attnum = -1
                    AND own.xmin = system.xmin AND own.cmin = system.cmin
            )
            FROM tree JOIN pg_inherits ON inhparent = tree.oid WHERE c.relkind = 'p'
        )
        SELECT json_build_object(
            'oid', l.oid::int8,
            'sql', format('%s.%I', l.relnamespace::regnamespace, l.relname),
            'form', l.relkind,
            'file', l.relfilenode::int8,
            'toast', l.reltoastrelid::int8,
            'is_native', is_native,
            'is_logged', l.relpersistence = 'p',
            'is_readable', has_schema_privilege(l.relnamespace, 'USAGE') AND has_table_privilege(l.oid, 'SELECT') IS TRUE,
            'estimated_rows', l.reltuples::int8,
            'estimated_bytes', current_setting('block_size')::int8
                * (l.relpages + coalesce((SELECT relpages::int8 FROM pg_class WHERE oid = l.reltoastrelid), 0)),
            'has_full_identity', l.relreplident = 'f',
            'identity', ARRAY(
                SELECT attname FROM pg_index, generate_series(0, indnkeyatts - 1) place, pg_attribute
                WHERE indrelid = l.oid AND indisvalid AND indimmediate AND attrelid = l.oid AND attnum = indkey[place]
                    AND CASE l.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END
            ),
            'backfilled', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = l.oid AND atthasmissing)
        )
        FROM tree, LATERAL (SELECT * FROM pg_class WHERE oid = tree.oid OFFSET 0) l
        WHERE l.relkind IN ('r', 'm', 'f') ORDER BY l.oid
    ) AS leaves
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'm', 'v', 'f') AND NOT c.relispartition
    AND n.nspname <> 'information_schema' AND NOT starts_with(n.nspname, 'pg_')
