<profiles>
    <hasty>
        <async_insert>1</async_insert>
        <wait_for_async_insert>0</wait_for_async_insert>
        <insert_deduplicate>0</insert_deduplicate>
        <mutations_sync>0</mutations_sync>
    </hasty>
    <thrifty>
        <max_partitions_per_insert_block>50</max_partitions_per_insert_block>
        <constraints>
            <optimize_on_insert><const/></optimize_on_insert>
            <max_table_size_to_drop><min>1000000</min></max_table_size_to_drop>
            <max_partitions_per_insert_block><const/></max_partitions_per_insert_block>
        </constraints>
    </thrifty>
    <rigid>
        <async_insert>1</async_insert>
        <constraints>
            <async_insert><const/></async_insert>
            <mutations_sync><max>1</max></mutations_sync>
        </constraints>
    </rigid>
    <reader>
        <readonly>1</readonly>
    </reader>
</profiles>
<users>
    <thrifty>
        <password>thrifty-password</password>
        <profile>thrifty</profile>
        <default_database>default</default_database>
    </thrifty>
    <rigid>
        <password>rigid-password</password>
        <profile>rigid</profile>
        <default_database>default</default_database>
        <grants><query>GRANT SHOW TABLES ON elsewhere.*</query></grants>
    </rigid>
    <reader>
        <password>reader-password</password>
        <profile>reader</profile>
        <default_database>default</default_database>
    </reader>
    <odd>
        <password>p@s/w%t&amp;+#</password>
        <default_database>default</default_database>
    </odd>
    <hasty>
        <password>hasty-password</password>
        <profile>hasty</profile>
        <default_database>default</default_database>
    </hasty>
    <tenant>
        <password>tenant-password</password>
        <default_database>default</default_database>
        <grants>
            <query>GRANT SELECT, INSERT, CREATE TABLE, CREATE VIEW, DROP TABLE, ALTER ON rented.*</query>
            <query>GRANT SELECT, INSERT, CREATE TABLE, DROP TABLE, ALTER ON rented_too.*</query>
            <query>GRANT SELECT ON system.processes</query>
            <query>GRANT TABLE ENGINE ON *</query>
        </grants>
    </tenant>
    <lodger>
        <password>lodger-password</password>
        <default_database>default</default_database>
        <grants>
            <query>GRANT SELECT, INSERT, CREATE TABLE, CREATE VIEW, ALTER ON rented.*</query>
            <query>GRANT TABLE ENGINE ON *</query>
        </grants>
    </lodger>
</users>
