# Amharic and Tigrinya pages from a web crawl. Give it the files with --data.
name: crawl
normalize:
  html: true
  markdown: true
  contacts: true
  quality: true
  languages: [amh, tir]
dedupe:
  lines: true
