<profiles>
    <hasty>
        <async_insert>1</async_insert>
        <wait_for_async_insert>0</wait_for_async_insert>
        <insert_deduplicate>0</insert_deduplicate>
        <mutations_sync>0</mutations_sync>
    </hasty>
</profiles>
<users>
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
