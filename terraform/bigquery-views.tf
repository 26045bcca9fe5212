locals {
  deduplicated_sql = "${path.module}/generated/deduplicated.sql"

  # An existing table may lack the columns that the views read. With upsert or exactly_once, a table holds no copies.
  viewed_tables = {
    for id, table in local.tables : id => table
    if try(var.existing_tables[id].views, true) && table.deduplicated
  }

  # A routine's name allows less than a table's: ASCII letters, digits and underscores, 256 in all.
  routine_names = {
    for id, table in local.viewed_tables : id => "${substr(replace(table.table, "/\\W/", "_"), 0, 235)}_deduplicated_between"
  }
}

resource "google_bigquery_table" "deduplicated" {
  for_each = local.viewed_tables

  project    = each.value.project
  dataset_id = each.value.dataset
  table_id   = "${each.value.table}_deduplicated"
  labels     = local.labels

  # A table that is left behind keeps its view, without which its readers would count copies.
  deletion_protection = false
  deletion_policy     = local.data_deletion_policy
  expiration_time     = local.far_off_expiry[each.value.dataset_key]

  view {
    query          = templatefile(local.deduplicated_sql, { table = each.value.sql_name })
    use_legacy_sql = false
  }

  # See left-behind.tf.
  provisioner "local-exec" {
    when        = destroy
    on_failure  = continue
    interpreter = ["sh", "${path.module}/scripts/leave-behind.sh", self.deletion_policy, "protected"]
    command     = self.id
  }

  lifecycle {
    # These are for its owner to set by hand.
    ignore_changes = [description, friendly_name, resource_tags, expiration_time]

    precondition {
      condition     = !contains(keys(local.tables), "${each.key}_deduplicated")
      error_message = "A pipeline writes to ${each.key}_deduplicated, which is the name of the view of ${each.key}. Choose another table."
    }
  }

  depends_on = [terraform_data.ready, google_bigquery_table.this]
}

# Never left behind. The provider cannot ask whether a routine exists, so a later apply could not tell whether to import it.
resource "google_bigquery_routine" "deduplicated_between" {
  for_each = local.viewed_tables

  project      = each.value.project
  dataset_id   = each.value.dataset
  routine_id   = local.routine_names[each.key]
  routine_type = "TABLE_VALUED_FUNCTION"
  language     = "SQL"
  definition_body = trimspace(templatefile("${path.module}/generated/deduplicated-between.sql", {
    table               = each.value.sql_name
    deduplicated_nearby = templatefile(local.deduplicated_sql, { table = "nearby" })
  }))

  dynamic "arguments" {
    # Prefixed, because a column of the same name would hide an argument.
    for_each = ["millrace_from", "millrace_to"]
    content {
      name      = arguments.value
      data_type = jsonencode({ typeKind = "DATE" })
    }
  }

  lifecycle {
    ignore_changes = [description]

    precondition {
      condition = length([
        for id, table in local.viewed_tables : id
        if table.dataset_key == each.value.dataset_key && local.routine_names[id] == local.routine_names[each.key]
      ]) == 1
      error_message = "Two tables in ${each.value.dataset} would share the function ${local.routine_names[each.key]}. Make their names differ in a letter or digit."
    }
  }

  depends_on = [terraform_data.ready, google_bigquery_table.this]
}
