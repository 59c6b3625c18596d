// What the API's replies hold, as far as the page reads them. `/openapi.json` has all of it.

/** @typedef {{message: string, hint?: string | null}} Trouble */
/** @typedef {{at: string, level: string, message: string}} LogLine */
/**
 * @typedef {object} Run
 * @property {number} id
 * @property {"running" | "succeeded" | "failed" | "cancelled"} status
 * @property {string} trigger
 * @property {string} started_at
 * @property {number} seconds
 * @property {number} rows
 * @property {number} rescued
 * @property {number} rejected
 * @property {Trouble | null} error
 * @property {string[]} attention
 * @property {{stream: string, table: string, mode: string, rows: number, read_from: string | null}[]} streams
 * @property {{activity: string | null, expected_rows: number | null, bytes_read: number, bytes_total: number | null} | null} progress
 * @property {LogLine[]} log
 */
/**
 * @typedef {object} Sync
 * @property {string} name
 * @property {string} source
 * @property {string} destination
 * @property {string | null} schedule
 * @property {boolean} paused
 * @property {string} [mode]
 * @property {string} [into]
 * @property {string[]} [streams]
 * @property {"idle" | "queued" | "running" | "paused" | "failed"} state
 * @property {number | null} lag_seconds
 * @property {string | null} next_run_at
 * @property {number} failures
 * @property {Run | null} last_run
 */
/** @typedef {{at: string, rows: number}} Activity */
/** @typedef {{name: string, url: string, has_password?: boolean}} Source */
/**
 * @typedef {object} Destination
 * @property {string} name
 * @property {string} host
 * @property {number} port
 * @property {"http" | "native"} protocol
 * @property {boolean} secure
 * @property {string} username
 * @property {string} database
 * @property {string | null} cluster
 * @property {boolean} built_in
 * @property {boolean} embedded
 * @property {boolean} has_password
 */
/** @typedef {{name: string, type: string}} Column */
/**
 * @typedef {object} Stream
 * @property {string} stream
 * @property {string[]} key
 * @property {string | null} cursor
 * @property {boolean} system
 * @property {number | null} estimated_rows
 * @property {Column[]} columns
 */
/**
 * @typedef {object} Checked
 * @property {boolean} ok
 * @property {{message: string, cure: string | null}[]} problems
 * @property {string[]} grants
 * @property {string[]} notes
 * @property {string | null} source
 * @property {string | null} version
 * @property {string[]} modes
 * @property {string[]} rehearsed
 */
/**
 * @typedef {object} Pool
 * @property {string} name
 * @property {string} destination
 * @property {string} table
 * @property {string} webhook_url
 * @property {(Column & {json_property?: string | null})[]} columns
 * @property {{username: string} | null} basic_auth
 * @property {number} queued_events
 * @property {string | null} error
 */
/**
 * @typedef {object} View
 * @property {string} name
 * @property {string} destination
 * @property {string} sql
 * @property {string} into
 * @property {string | null} refresh
 * @property {"building" | "live" | "failed"} status
 * @property {string | null} error
 */
/**
 * @typedef {object} Job
 * @property {string} id
 * @property {"delete" | "update" | "add_column"} kind
 * @property {string} table
 * @property {string | null} filter_sql
 * @property {object[] | null} filters
 * @property {Column | null} column
 * @property {boolean} dry_run
 * @property {"CREATED" | "IN_PROGRESS" | "SUCCEEDED" | "FAILED"} status
 * @property {number} progress
 * @property {number | null} rows
 * @property {Trouble | null} error
 * @property {string} created_at
 */
/** @typedef {{table: string, engine: string}} Table */
/**
 * @typedef {object} SqlResult
 * @property {Column[]} columns
 * @property {(string | null)[][]} rows
 * @property {{duration_in_milliseconds: number, records_processed: number}} stats
 */

export {};
