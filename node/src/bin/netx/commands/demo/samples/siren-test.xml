<?xml version="1.0" encoding="UTF-8"?>
<alert xmlns="urn:oasis:names:tc:emergency:cap:1.2">
  <identifier>sample-3</identifier>
  <sender>alerts@weather.example</sender>
  <sent>2026-03-14T03:30:00+00:00</sent>
  <status>Test</status>
  <msgType>Alert</msgType>
  <scope>Public</scope>
  <info>
    <category>Met</category>
    <event>Tsunami</event>
    <urgency>Immediate</urgency>
    <severity>Extreme</severity>
    <certainty>Likely</certainty>
    <headline>Monthly test of the harbour sirens</headline>
    <description>This is only a test.</description>
    <area><areaDesc>Southquay harbour</areaDesc></area>
  </info>
</alert>
