"""What `UpliftRec` does once it is fitted: ids in, ids out."""
