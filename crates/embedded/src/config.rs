//! The engine's configuration. Its paths are relative, so no name of the user's ever has to be escaped.

use sha2::{Digest, Sha256};

use crate::error::Error;
use crate::folder::{Folder, LOG_FILE, Ports, write_if_changed};
use crate::{Options, hex};

pub(crate) const USER: &str = "chferry";

/// Relative to the engine's working folder.
pub(crate) const CONFIG_FILE: &str = "../config/config.xml";

pub(crate) fn write(folder: &Folder, options: &Options, ports: Ports, password: &str) -> Result<(), Error> {
    let dir = folder.config();
    write_if_changed(&dir.join("config.xml"), &server_xml(ports, options))?;
    write_if_changed(&dir.join("users.xml"), &users_xml(password))?;
    write_if_changed(&dir.join("users.d/extra.xml"), &format!("<clickhouse>{}</clickhouse>\n", options.extra_users_xml))
}

fn server_xml(Ports { http, tcp }: Ports, options: &Options) -> String {
    let extra = &options.extra_config_xml;
    let system_logs = if options.query_log {
        "<query_log><database>system</database><table>query_log</table></query_log>
    <part_log><database>system</database><table>part_log</table></part_log>"
    } else {
        ""
    };
    format!(
        "<!-- Written anew at every start. -->
<clickhouse>
    <!-- Absolute, since fsync_part_directory would prefix a relative path twice. -->
    <path>/proc/self/cwd/data/</path>
    <users_config>../config/users.xml</users_config>
    <listen_host>127.0.0.1</listen_host>
    <http_port>{http}</http_port>
    <tcp_port>{tcp}</tcp_port>
    <timezone>UTC</timezone>
    <!-- The library mixes files into its default database and takes table names for globs, so it gets its own. -->
    <default_database>_local</default_database>
    <logger>
        <level>warning</level>
        <log>{LOG_FILE}</log>
        <size>4M</size>
        <count>1</count>
        <compress>false</compress>
    </logger>
    <!-- The engine seldom lives through the usual eight minutes of grace. -->
    <database_atomic_delay_before_drop_table_sec>0</database_atomic_delay_before_drop_table_sec>
    <max_table_size_to_drop>0</max_table_size_to_drop>
    <!-- Lets the cleanup that ends each run remove old parts, however short the run was. -->
    <merge_tree><merge_tree_clear_old_parts_interval_seconds>0</merge_tree_clear_old_parts_interval_seconds></merge_tree>
    <!-- The library's own pools are sized for one query, not for a server. -->
    <background_pool_size>16</background_pool_size>
    <background_common_pool_size>4</background_common_pool_size>
    <background_schedule_pool_size>64</background_schedule_pool_size>
    <background_schedule_pool_initial_size>2</background_schedule_pool_initial_size>
    <background_streaming_schedule_pool_size>16</background_streaming_schedule_pool_size>
    {system_logs}{extra}
</clickhouse>
"
    )
}

fn users_xml(password: &str) -> String {
    let password_hash = hex(&Sha256::digest(password));
    format!(
        "<!-- Written anew at every start. -->
<clickhouse>
    <profiles>
        <default>
            <database_atomic_wait_for_drop_and_detach_synchronously>1</database_atomic_wait_for_drop_and_detach_synchronously>
        </default>
    </profiles>
    <quotas><default/></quotas>
    <users>
        <!-- The engine's own session. Nobody else is let in under this name. -->
        <default>
            <http_authentication><server>doorman</server><scheme>basic</scheme></http_authentication>
            <networks><ip>127.0.0.1</ip></networks>
            <profile>default</profile>
            <quota>default</quota>
        </default>
        <{USER}>
            <password_sha256_hex>{password_hash}</password_sha256_hex>
            <networks><ip>127.0.0.1</ip></networks>
            <profile>default</profile>
            <quota>default</quota>
            <default_database>default</default_database>
            <access_management>1</access_management>
            <named_collection_control>1</named_collection_control>
        </{USER}>
    </users>
</clickhouse>
"
    )
}
