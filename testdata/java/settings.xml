<!-- Pulsar's POMs name third-party repositories. Everything needed is on Central, so the others are blocked. -->
<settings>
  <mirrors>
    <mirror>
      <id>central-only</id>
      <mirrorOf>*,!central</mirrorOf>
      <url>file:///unused</url>
    </mirror>
  </mirrors>
</settings>
