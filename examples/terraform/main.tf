# docs/terraform.md says how to run this.

terraform {
  required_providers {
    chferry = { source = "chferry/chferry" }
  }
}

# `url` and `token` come from CHFERRY_URL and CHFERRY_TOKEN.
provider "chferry" {}

variable "clickhouse" {
  type = object({ host = string, port = optional(number), username = string, database = string })
}

variable "clickhouse_password" {
  type      = string
  sensitive = true
}

variable "webhook_password" {
  type      = string
  sensitive = true
}

resource "chferry_destination" "warehouse" {
  name     = "warehouse"
  host     = var.clickhouse.host
  port     = var.clickhouse.port
  username = var.clickhouse.username
  password = var.clickhouse_password
  database = var.clickhouse.database
}

resource "chferry_source" "orders" {
  name = "orders"
  url  = "examples/orders.jsonl" # on the server's machine
}

resource "chferry_source" "faker" {
  name   = "faker"
  url    = "airbyte:source-faker"
  config = { count = 1000, seed = 1 }
}

resource "chferry_sync" "orders" {
  name        = "orders"
  source      = chferry_source.orders.name
  destination = chferry_destination.warehouse.name
  schedule    = "15m"
  mode        = "dedup"
  key         = ["id"]
}

resource "chferry_pool" "clicks" {
  name        = "clicks"
  destination = chferry_destination.warehouse.name
  timestamp   = "at"
  basic_auth  = { username = "site", password = var.webhook_password }
  columns = [
    { name = "at", type = "TIMESTAMP", nullable = false },
    { name = "page", json_property = "context.page", type = "STRING" },
  ]
}

resource "chferry_view" "clicks_by_page" {
  name           = "clicks_by_page"
  destination    = chferry_destination.warehouse.name
  sql            = "SELECT ifNull(page, '') AS page, count() AS clicks FROM ${chferry_pool.clicks.table} GROUP BY page"
  into           = "${var.clickhouse.database}.clicks_by_page"
  table_settings = { engine = { type = "SUMMING_MERGE_TREE" }, order_by = ["page"] }
  drop_data      = true # it can be built again
}

resource "chferry_token" "dashboard" {
  name  = "dashboard"
  scope = "query"
}

output "webhook_url" {
  value = chferry_pool.clicks.webhook_url
}

output "dashboard_token" {
  value     = chferry_token.dashboard.token
  sensitive = true
}
