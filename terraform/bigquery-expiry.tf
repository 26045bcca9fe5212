# What a new table or view takes from its dataset's default expiries. Afterwards only partition_expiration_days changes one.
#
# A default partition expiry is simply inherited. A default table expiry would delete the whole table on one day, with
# the rows of a second ago, and dropping it would keep for ever what the dataset's owner wants gone. So it becomes the
# expiry of the table's partitions, which deletes no row sooner than the table's end would have.

data "google_bigquery_dataset" "existing" {
  for_each = {
    for id, tables in { for table in values(merge(local.own_tables, local.viewed_tables)) : table.dataset_key => table... } :
    id => tables[0] if !contains(keys(local.own_datasets), id)
  }

  project    = each.value.project
  dataset_id = each.value.dataset

  # BigQuery's API may be off until then.
  depends_on = [terraform_data.ready]
}

locals {
  # Dataset => its defaults in milliseconds, or 0.
  default_expiry = {
    for id, dataset in merge(google_bigquery_dataset.this, data.google_bigquery_dataset.existing) : id => {
      table     = coalesce(dataset.default_table_expiration_ms, 0)
      partition = coalesce(dataset.default_partition_expiration_ms, 0)
    }
  }

  # Only a date of its own stops a new table from inheriting one. This is 2200-01-01.
  far_off_expiry = { for id, expiry in local.default_expiry : id => expiry.table > 0 ? 7258118400000 : null }

  # Null leaves it to the dataset, and to bigquery-options.tf, which clears it.
  new_partition_expiry = {
    for id, expiry in local.default_expiry : id => (
      var.partition_expiration_days == 0 ? null :
      var.partition_expiration_days != null ? var.partition_expiration_days * 86400000 :
      expiry.table > 0 && expiry.partition == 0 ? expiry.table : null
    )
  }
}
