version: 1

upstreams:
  files:
    command: [npx, --yes, "@modelcontextprotocol/server-filesystem@2026.8.31", "${FILES_FOLDER:-scratch}"]
    timeout: 2m # the first start downloads the server

records:
  file: {tool: read_text_file, arguments: {path: =key}} # {content}, or null if there is no such file

workflows:
  files:
    tools:
      list_allowed_directories: read
      list_directory: read
      directory_tree: read
      search_files: read
      get_file_info: read
      read_text_file: read
      read_multiple_files: read
      create_directory: {effect: write, idempotent: true} # lint: allow unchecked-write
      write_file:
        effect: write
        idempotent: true
        expect: [{record: file, key: =args.path, fields: {content: =args.content}}]
      edit_file:
        cases:
          - {when: "has(args.dryRun) && args.dryRun", effect: read}
          - effect: write
            expect: [{record: file, key: =args.path, that: "after.content != before.content"}]
      move_file:
        effect: irreversible
        expect:
          - {record: file, key: =args.source, exists: false}
          - {record: file, key: =args.destination, exists: true}
    rules:
      - name: overwriting-needs-approval
        tools: [write_file, edit_file]
        when: "!(has(args.dryRun) && args.dryRun) && file(args.path) != null"
        then: hold
        message: "{{ args.path }} exists, and this would overwrite it."
